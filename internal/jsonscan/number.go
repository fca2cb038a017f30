package jsonscan

type numberState uint8

const (
	notANumber numberState = iota
	beforeNumber
	afterMinus
	afterZero
	inInteger
	afterPoint
	inFraction
	afterE
	afterExponentSign
	inExponent
)

// numberGrammar says where each kind of character leads, and where a number may end.
var numberGrammar = [...]struct {
	zero, digit, point, e, minus, plus numberState
	mayEnd                             bool
}{
	beforeNumber:      {zero: afterZero, digit: inInteger, minus: afterMinus},
	afterMinus:        {zero: afterZero, digit: inInteger},
	afterZero:         {point: afterPoint, e: afterE, mayEnd: true},
	inInteger:         {zero: inInteger, digit: inInteger, point: afterPoint, e: afterE, mayEnd: true},
	afterPoint:        {zero: inFraction, digit: inFraction},
	inFraction:        {zero: inFraction, digit: inFraction, e: afterE, mayEnd: true},
	afterE:            {zero: inExponent, digit: inExponent, minus: afterExponentSign, plus: afterExponentSign},
	afterExponentSign: {zero: inExponent, digit: inExponent},
	inExponent:        {zero: inExponent, digit: inExponent, mayEnd: true},
}

func (s *Scanner) stepNumber(char byte) state {
	rule, next := numberGrammar[s.number], notANumber
	switch {
	case char == '0':
		next = rule.zero
	case char >= '1' && char <= '9':
		next = rule.digit
	case char == '.':
		next = rule.point
	case char == 'e' || char == 'E':
		next = rule.e
	case char == '-':
		next = rule.minus
	case char == '+':
		next = rule.plus
	case char == 'I' && s.number == afterMinus:
		return s.beginValue(char)
	}
	s.number = next
	if next != notANumber {
		return inNumber
	}
	if rule.mayEnd {
		return s.stepBetween(afterValue, char)
	}
	return invalid
}
