package webhook

import (
	"encoding/base64"
	"strings"
	"testing"
)

// A key of a good length is accepted in a list, and no error quotes a secret.
func FuzzSecrets(f *testing.F) {
	for _, length := range []int{minKeyBytes - 1, minKeyBytes, maxKeyBytes, maxKeyBytes + 1} {
		f.Add([]byte(strings.Repeat("k", length)), ",\r\n")
	}
	f.Add([]byte(strings.Repeat("k", 32)), " whsec_!")
	f.Fuzz(func(t *testing.T, key []byte, rest string) {
		encoded := base64.StdEncoding.EncodeToString(key)
		signers, err := newSigners(secretPrefix + encoded + " " + rest)
		if err != nil && len(key) > 15 && strings.Contains(err.Error(), encoded) {
			t.Fatalf("the error quotes the secret: %v", err)
		}
		isGood := len(key) >= 24 && len(key) <= 64
		isAlone := strings.Trim(rest, ", \r\n") == ""
		if (!isGood && err == nil) || (isGood && isAlone && len(signers) != 1) {
			t.Fatalf("a key of %d bytes gives %d signers: %v", len(key), len(signers), err)
		}
	})
}
