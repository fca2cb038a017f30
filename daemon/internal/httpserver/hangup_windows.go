package httpserver

// atEOF cannot tell, since a peek would queue behind the read that net/http has pending.
func atEOF(uintptr) bool { return false }
