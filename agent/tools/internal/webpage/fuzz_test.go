package webpage

import (
	"html"
	"strings"
	"testing"
	"unicode/utf8"
)

// Any page gives valid UTF-8, and a text that is escaped into a paragraph comes back with the same words.
func FuzzPages(f *testing.F) {
	f.Add("<title/><pre> a\n b</pre><script>x</script><td>&auml;&#xD800;", "text/html")
	f.Add("\xff\xfeh\x00i\x00", "")
	f.Add("<meta charset=shift_jis>\x82\xa0", "text/html; charset=nonsense")
	f.Fuzz(func(t *testing.T, body, contentType string) {
		text, err := textOf([]byte(body), contentType)
		if err != nil {
			return
		}
		if !utf8.ValidString(text) {
			t.Fatalf("%q is not UTF-8", text)
		}
		words := strings.Join(strings.Fields(text), " ")
		if again := readable("<script>unseen</script><p>" + html.EscapeString(text)); again != words {
			t.Fatalf("%q came back as %q", words, again)
		}
	})
}
