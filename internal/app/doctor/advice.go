package doctor

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/genai"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// This file says what to do about each kind of failure.

// advice is what differs between parts. An empty field stands for otherwise.
type advice struct {
	denied  string
	missing string
	// invalid is for a request that the service refuses, where the user has no say in what Hearth sends.
	invalid   string
	otherwise string
}

var (
	settingsAdvice = advice{otherwise: `Mend the setting that is named. "hearth serve --help" lists them all.`}
	storeAdvice    = advice{
		denied:    "Enable the store's API. Grant the account roles/datastore.user on Firestore, or roles/aiplatform.user on Vertex AI.",
		missing:   "Check the project, and the database or the engine, in --store.",
		invalid:   reportBug,
		otherwise: "Check --store: that the database exists, and that these credentials may read and write it.",
	}
	bankAdvice = advice{
		denied:    "Enable the bank's API. Grant the account roles/aiplatform.user on Vertex AI, or roles/datastore.user on Firestore.",
		missing:   "Check the project, the location, and the engine or the corpus, in --memory.",
		otherwise: "Check --memory, whose default is --store: that the bank exists, and that these credentials may read and write it.",
	}
	embedderAdvice = advice{otherwise: "Check the name in --embedder, and the key of its provider."}
	topicAdvice    = advice{
		denied:    "Enable pubsub.googleapis.com, and grant the account roles/pubsub.publisher on the topic.",
		missing:   "Create the topic, or mend its name in --topic.",
		otherwise: "Check --topic, and that these credentials may publish to it.",
	}
	queueAdvice = advice{
		denied: "Enable cloudtasks.googleapis.com. Grant the account roles/cloudtasks.enqueuer on the queue, " +
			"and roles/iam.serviceAccountUser on the account in --worker-account.",
		missing: "Create the queue, or mend its name in --queue. A deleted queue's name cannot be used again for days. " +
			"One that has been idle for 30 days can seem missing for a few minutes.",
		otherwise: "Check --queue, --worker-url and --worker-account, which must be in the queue's project.",
	}
	webhookAdvice = advice{otherwise: "Mend --webhook-url and --webhook-secret. Terraform's output env leaves the secret out, so export it."}
	modelAdvice   = advice{
		denied:    "Check GOOGLE_API_KEY or OPENAI_API_KEY. On Vertex AI, enable aiplatform.googleapis.com and grant roles/aiplatform.user.",
		missing:   "Check the model's name. On Vertex AI, some models need GOOGLE_CLOUD_LOCATION=global.",
		otherwise: "Check the model's name, its key, and that its server can be reached.",
	}
	signInAdvice = advice{
		otherwise: "--oidc-issuer must be exactly the iss of the tokens. For Firebase: https://securetoken.google.com/PROJECT.",
	}
)

const (
	reportBug     = "The service answered, but not as Hearth expects. Send this report to Hearth's maintainers before you rely on it."
	deployIndexes = "Apply the Terraform module, or deploy terraform/firestore.indexes.json, and wait for the indexes to build."
	renewSignIn   = "Renew the credentials: gcloud auth application-default login, or the file in GOOGLE_APPLICATION_CREDENTIALS."
	awaitQuota    = "A quota is spent. Run this again later, or ask for a higher quota."
	checkNetwork  = "The service is down, slow or out of reach. Check its address and the network, and run this again."
)

// on returns the advice for a failure. own is the check's own advice, if it has any.
func (a advice) on(err error, own string) string {
	code := codeOf(err)
	lacksIndex := code == codes.FailedPrecondition && strings.Contains(err.Error(), "index")
	unreachable := code == codes.Unavailable || errors.Is(err, sessionstore.ErrUnavailable) || errors.Is(err, errDeadline)
	switch {
	case errors.Is(err, errBroken):
		return cmp.Or(own, reportBug)
	case lacksIndex:
		return deployIndexes
	case code == codes.Unauthenticated:
		return renewSignIn
	case code == codes.PermissionDenied:
		return cmp.Or(a.denied, a.otherwise)
	case code == codes.NotFound:
		return cmp.Or(a.missing, a.otherwise)
	case code == codes.InvalidArgument:
		return cmp.Or(a.invalid, own, a.otherwise)
	case code == codes.ResourceExhausted:
		return awaitQuota
	case unreachable:
		return checkNetwork
	default:
		return cmp.Or(own, a.otherwise)
	}
}

// codeOf returns a failure's gRPC code, or the one that matches a model's HTTP status.
func codeOf(err error) codes.Code {
	switch httpStatusOf(err) {
	case 0:
		return status.Code(err)
	case http.StatusUnauthorized, http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.NotFound
	case http.StatusTooManyRequests:
		return codes.ResourceExhausted
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return codes.Unavailable
	default:
		return codes.Unknown
	}
}

// httpStatusOf returns the status with which a model or an embedder failed, or 0.
func httpStatusOf(err error) int {
	if failure, ok := errors.AsType[*agent.ModelError](err); ok {
		return failure.Status
	}
	if failure, ok := errors.AsType[genai.APIError](err); ok {
		return failure.Code
	}
	return 0
}
