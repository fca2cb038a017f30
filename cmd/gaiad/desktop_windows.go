package main

// browserCommand opens a page.
func browserCommand(page string) []string {
	return []string{"rundll32", "url.dll,FileProtocolHandler", page}
}
