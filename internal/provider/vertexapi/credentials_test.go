package vertexapi_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	aiplatform "cloud.google.com/go/aiplatform/apiv1beta1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/hearth/hearth/internal/provider/vertexapi"
)

// claims is what a service account says in a token that it signs itself.
type claims struct{ Iss, Scope, Aud string }

func TestAServiceAccountSignsInAsWithGooglesClient(t *testing.T) {
	tokens := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens <- r.Header.Get("Authorization")
		w.WriteHeader(http.StatusForbidden)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	options := []option.ClientOption{
		option.WithEndpoint(server.Listener.Addr().String()),
		option.WithAuthCredentialsJSON(option.ServiceAccount, newAccountKey(server.URL)),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, ""))),
	}
	client := must(vertexapi.NewClient(t.Context(), options))
	defer client.Close()
	sessions := must(aiplatform.NewSessionClient(t.Context(), options...))
	defer sessions.Close()

	claimsOf := func(send sender) claims {
		err := send(t.Context(), `{}`)
		if len(tokens) == 0 {
			t.Fatalf("the call did not reach the server: %v", err)
		}
		payload := strings.Split(<-tokens, ".")[1]
		var signed claims
		if err := json.Unmarshal(must(base64.RawURLEncoding.DecodeString(payload)), &signed); err != nil {
			t.Fatal(err)
		}
		return signed
	}
	want := claimsOf(googles(sessions.GetSession))
	got := claimsOf(ours(client.GetSession))
	if got != want {
		t.Errorf("the token says %+v, want %+v", got, want)
	}
}

// newAccountKey returns the key file of a made-up service account.
func newAccountKey(tokenURL string) []byte {
	key := must(x509.MarshalPKCS8PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048))))
	return must(json.Marshal(map[string]string{
		"type":         "service_account",
		"client_email": "hearth@example.com",
		"private_key":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"token_uri":    tokenURL,
	}))
}
