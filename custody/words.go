package custody

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxTerm is how many bytes of a word the index tells apart.
const maxTerm = 64

// fold gives text the one form that all of its spellings share, whatever their case, and however
// their accents are encoded. The accents themselves still count.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(char rune) bool { return char >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	// Going by way of upper case also unites σ with ς, and i with ı.
	text = strings.Map(func(char rune) rune { return unicode.ToLower(unicode.ToUpper(char)) }, norm.NFKD.String(text))
	text = strings.ReplaceAll(text, "ß", "ss")
	text = strings.ReplaceAll(text, "i\u0307", "i") // what is left of İ
	return norm.NFC.String(text)
}

func inWord(char rune) bool {
	return unicode.IsLetter(char) || unicode.IsNumber(char) || unicode.IsMark(char)
}

// unspaced reports whether char's script runs its words together.
func unspaced(char rune) bool {
	return char >= utf8.RuneSelf && (char == 'ー' || unicode.In(char,
		unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// terms yields what the index knows text by: its words, and in a script that has no spaces,
// each character and each pair.
func terms(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := fold(text) + " "
		word, previous := -1, -1 // where the open word, or the unspaced character just before, begins
		for i, char := range text {
			alone := inWord(char) && unspaced(char)
			spaced := inWord(char) && !alone
			if !spaced && word >= 0 {
				if !yield(text[word:min(i, word+maxTerm)]) {
					return
				}
				word = -1
			}
			if spaced && word < 0 {
				word = i
			}
			if !alone {
				previous = -1
				continue
			}
			end := i + utf8.RuneLen(char)
			if !yield(text[i:end]) || (previous >= 0 && !yield(text[previous:end])) {
				return
			}
			previous = i
		}
	}
}

// countTerms returns how often each term occurs, and the sum of that.
func countTerms(text string) (counts map[string]uint64, length int64) {
	counts = map[string]uint64{}
	for term := range terms(text) {
		counts[term]++
		length++
	}
	return counts, length
}
