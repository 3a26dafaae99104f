package secret

import "testing"

func TestACredentialIsKnownByItsName(t *testing.T) {
	const sample = `{"abcd-1234": ["x abcd-1234 y", 12345678, "{\"a\":\"ab\\\"cd-1234\"}", "password reset_password"]}`
	for value, want := range map[string]string{
		`{"Access Token": "abcd-1234"}`:                   `{"abcd-1234": ["x [hidden] y", 12345678, "{\"a\":\"ab\\\"cd-1234\"}", "password reset_password"]}`,
		`{"credentials": {"a": ["Bearer abcd-1234"]}}`:    `{"abcd-1234": ["x [hidden] y", 12345678, "{\"a\":\"ab\\\"cd-1234\"}", "password reset_password"]}`,
		`{"result": "Got {\"api_key\": \"abcd-1234\"}."}`: `{"abcd-1234": ["x [hidden] y", 12345678, "{\"a\":\"ab\\\"cd-1234\"}", "password reset_password"]}`,
		`{"secret": "ab\"cd-1234"}`:                       `{"abcd-1234": ["x abcd-1234 y", 12345678, "{\"a\":\"[hidden]\"}", "password reset_password"]}`,
		`{"db_password": "password"}`:                     `{"abcd-1234": ["x abcd-1234 y", 12345678, "{\"a\":\"ab\\\"cd-1234\"}", "[hidden] reset_password"]}`,
		`{"password": "12345678"}`:                        sample,
		`{"next_page_token": "abcd-1234"}`:                sample,
		`{"token": "abcd"}`:                               sample,
	} {
		set := NewSet(nil)
		set.Learn("", []byte(value))
		if got := string(set.Hide([]byte(sample))); got != want {
			t.Errorf("after %s:\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestATextThatIsPublicIsNoCredential(t *testing.T) {
	set := NewSet([]byte(`"my password is abcd-1234"`))
	set.Learn("password", []byte(`"abcd-1234"`))
	if got := set.HideInText("abcd-1234"); got != "abcd-1234" {
		t.Errorf("got %s", got)
	}
}
