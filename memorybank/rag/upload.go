package rag

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/memorybank"
)

// Save implements [memorybank.Bank]. The service cannot recognise a repeated upload, so a
// retry first lists the user's files and leaves out the entries that they already hold.
func (b *Bank) Save(ctx context.Context, batch memorybank.Batch) error {
	mayBeUploaded := batch.Operation != "" || batch.MayOverlap
	if mayBeUploaded && len(batch.Entries) > 0 {
		files, err := b.filesOf(ctx, batch.Session.Owner())
		if err != nil {
			return err
		}
		batch.Entries = missingFrom(files, batch)
	}
	if len(batch.Entries) == 0 {
		return nil
	}
	if batch.Operation == "" && batch.Started != nil {
		if err := batch.Started(ctx, "upload"); err != nil {
			return err
		}
	}
	var text strings.Builder
	for _, entry := range batch.Entries {
		fmt.Fprintf(&text, "%s: %s\n", entry.Author, strings.ToValidUTF8(entry.Text, "\uFFFD"))
	}
	file := textFile{name: nameOf(batch), description: descriptionOf(batch), text: text.String()}
	_, err := vertexapi.CallOnce(ctx, b.uploader.upload, file)
	return err
}

// An uploader speaks HTTP, because the generated client has no field for a file's bytes.
type uploader struct {
	client *http.Client
	url    string
}

type textFile struct{ name, description, text string }

func newUploader(ctx context.Context, config Config, host, corpus string) (uploader, error) {
	route := "/upload/v1/" + corpus + "/ragFiles:upload"
	if config.EmulatorHost != "" {
		client := &http.Client{Transport: &http.Transport{}}
		return uploader{client: client, url: "http://" + config.EmulatorHost + route}, nil
	}
	client, _, err := vertexapi.HTTPClient(ctx, config.ClientOptions)
	if err != nil {
		return uploader{}, err
	}
	return uploader{client: client, url: "https://" + host + route}, nil
}

// upload sends a file and returns its name. It reports a failure with a gRPC code, as the generated client's calls do.
func (u uploader) upload(ctx context.Context, file textFile) (name string, err error) {
	body, contentType := file.form()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.url, body)
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("X-Goog-Upload-Protocol", "multipart")
	response, err := u.client.Do(request)
	if err != nil {
		return "", status.Error(codes.Unavailable, err.Error())
	}
	defer response.Body.Close()
	var outcome struct {
		RagFile struct{ Name string }
		Error   struct {
			Code    int
			Message string
		}
	}
	const maxReplyBytes = 1 << 20
	decodeErr := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&outcome)
	if response.StatusCode != http.StatusOK {
		return "", status.Errorf(googleapi.CodeOf(response.StatusCode), "upload: %s: %s", response.Status, outcome.Error.Message)
	}
	made := decodeErr == nil && outcome.RagFile.Name != ""
	if !made {
		// A failure to index comes with status 200, and with a gRPC code.
		code := cmp.Or(codes.Code(outcome.Error.Code), codes.Unknown)
		return "", status.Errorf(code, "upload: no file was made: %s", outcome.Error.Message)
	}
	return outcome.RagFile.Name, nil
}

// form returns the file as a multipart body. It ignores errors, since a write to memory cannot fail.
func (f textFile) form() (body *bytes.Buffer, contentType string) {
	body = new(bytes.Buffer)
	form := multipart.NewWriter(body)
	_ = form.WriteField("metadata", fmt.Sprintf(`{"rag_file":{"display_name":%q,"description":%q}}`, f.name, f.description))
	part, _ := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", f.name+".txt")},
		"Content-Type":        {"text/plain; charset=utf-8"},
	})
	_, _ = io.WriteString(part, f.text)
	_ = form.Close()
	return body, form.FormDataContentType()
}
