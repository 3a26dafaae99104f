package e2e

// The main in testdata/function needs this in go.mod, and go mod tidy does not look there.
import _ "github.com/GoogleCloudPlatform/functions-framework-go/funcframework"
