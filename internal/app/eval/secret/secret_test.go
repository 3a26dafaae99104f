package secret

import "testing"

func TestACredentialIsKnownByItsName(t *testing.T) {
	for _, c := range []struct{ learnt, data, want string }{
		{`{"Access Token": "abcd-1234"}`, `{"abcd-1234": "x abcd-1234 y"}`, `{"[hidden]": "x [hidden] y"}`},
		{`{"credentials": {"a": ["Bearer abcd-1234"]}}`, `"abcd-1234"`, `"[hidden]"`},
		{`{"result": "[ok] {a} {\"api_key\": \"abcd-1234\"}."}`, `"abcd-1234"`, `"[hidden]"`},
		{`{"secret": "ab\"cd-1234"}`, `"{\"a\":\"ab\\\"cd-1234\"}"`, `"{\"a\":\"[hidden]\"}"`},
		{`{"password": "CorrectHorse"}`, `"db%3ACorrectHorse%40"`, `"db%3A[hidden]%40"`},
		{`{"db_password": "password"}`, `{"password": "password reset_password"}`, `{"password": "[hidden] reset_password"}`},
		{`{"password": "12345678"}`, `12345678`, `12345678`},
		{`{"token": {"holder": "Ada Lovelace 2", "plan": "Enterprise", "ends": "2031-01-01"}}`,
			`"Ada Lovelace 2, Enterprise, 2031-01-01"`, `"Ada Lovelace 2, Enterprise, 2031-01-01"`},
		{`{"credentials": {"pass": "P@ssw0rd-9", "url": "postgres://app:Zq81@db.example/shop", "of": "ada2@shop.example"}}`,
			`"P@ssw0rd-9 postgres://app:Zq81@db.example/shop ada2@shop.example"`, `"[hidden] [hidden] ada2@shop.example"`},
		{`{"body": "{\"token\": \"abcd-1234\", \"secret\": {\"a\": \"efgh-5678\"}, \"items\": [1, "}`,
			`"abcd-1234 efgh-5678"`, `"[hidden] [hidden]"`},
		{`{"body": "[\"a\", \":\", {\"token\": \"abcd-1234\"}]"}`, `"abcd-1234"`, `"[hidden]"`},
		{`{"body": "{\"credentials\": {\"pass\": \"abcd-1234\", \"chain\": [\"efgh-5678\", "}`, `"abcd-1234 efgh-5678"`, `"[hidden] [hidden]"`},
		{`{"help": "Set \"password\": \"required\"", "secret": ["søren1@shop.example"]}`, `"required søren1@shop.example"`, `"required søren1@shop.example"`},
		{`{"private_key": "abcd\r\n1234"}`, `"abcd\r\n1234 abcd\n1234"`, `"[hidden] [hidden]"`},
		{`{"secret": "session_id"}`, `{"session_id": "session_id"}`, `{"session_id": "[hidden]"}`},
		{`{"next_page_token": "abcd-1234"}`, `"abcd-1234"`, `"abcd-1234"`},
		{`{"token": "abcd"}`, `"abcd"`, `"abcd"`},
	} {
		set := NewSet(nil)
		set.Learn("", []byte(c.learnt))
		if got := string(set.Hide([]byte(c.data))); got != c.want {
			t.Errorf("after %s: got %s, want %s", c.learnt, got, c.want)
		}
	}
}

func TestATextThatIsPublicIsNoCredential(t *testing.T) {
	set := NewSet([]byte(`"my password is ABCD-1234"`))
	set.Learn("password", []byte(`"abcd-1234"`))
	if got := set.HideInText("abcd-1234"); got != "abcd-1234" {
		t.Errorf("got %s", got)
	}
}
