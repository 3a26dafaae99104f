package vertexai

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
)

const (
	maxTextFile = 10 << 20
	// chunkBytes is about the 1,024 tokens of the service's chunks.
	chunkBytes = 4 << 10
	// anyDistance is a threshold that every chunk passes.
	anyDistance = 2
)

// A ragFile is a file in a RAG Engine corpus.
type ragFile struct {
	meta   *vertexpb.RagFile
	chunks []string
}

// upload serves UploadRagFile, the one call that uses plain HTTP instead of gRPC.
func (s *Server) upload(w http.ResponseWriter, r *http.Request) {
	file, err := s.storeUpload(w, r)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		code := googleapi.StatusOf(status.Code(err))
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, code, status.Convert(err).Message())
		return
	}
	fmt.Fprintf(w, `{"ragFile":%s}`, protojson.Format(file.meta))
}

func (s *Server) storeUpload(w http.ResponseWriter, r *http.Request) (*ragFile, error) {
	file, err := readUpload(w, r)
	if err != nil {
		return nil, err
	}
	collection := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/upload/v1/"), ":upload")
	_, err = s.call("UploadRagFile", func() (any, error) {
		file.meta.Name = collection + "/" + s.newID()
		s.files = append(s.files, file)
		return nil, nil
	})
	return file, err
}

func readUpload(w http.ResponseWriter, r *http.Request) (*ragFile, error) {
	if r.Header.Get("X-Goog-Upload-Protocol") != "multipart" {
		return nil, invalid("X-Goog-Upload-Protocol must be multipart")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxTextFile)
	part, _, err := r.FormFile("file")
	if err != nil {
		return nil, invalid("the part named file: %v", err)
	}
	defer part.Close()
	var metadata vertexpb.UploadRagFileRequest
	if err := protojson.Unmarshal([]byte(r.FormValue("metadata")), &metadata); err != nil {
		return nil, invalid("the part named metadata: %v", err)
	}
	if name := metadata.GetRagFile().GetDisplayName(); name == "" || utf8.RuneCountInString(name) > 128 {
		return nil, invalid("display_name must have 1 to 128 characters")
	}
	text, err := io.ReadAll(part)
	isText := err == nil && len(text) > 0 && utf8.Valid(text)
	if !isText {
		return nil, invalid("the file must be UTF-8 text")
	}
	return &ragFile{meta: metadata.GetRagFile(), chunks: splitIntoChunks(string(text))}, nil
}

// splitIntoChunks groups whole lines into chunks of up to chunkBytes. A longer line is a chunk by itself.
func splitIntoChunks(text string) []string {
	var chunks []string
	current := ""
	for line := range strings.Lines(text) {
		if current != "" && len(current)+len(line) > chunkBytes {
			chunks = append(chunks, current)
			current = ""
		}
		current += line
	}
	return append(chunks, current)
}

func (s *Server) filesIn(corpus string) []*ragFile {
	var files []*ragFile
	for _, file := range s.files {
		if strings.HasPrefix(file.meta.GetName(), corpus+"/") {
			files = append(files, file)
		}
	}
	return files
}

type ragFileService struct {
	server *Server
}

func (f *ragFileService) ListRagFiles(
	_ context.Context, r *vertexpb.ListRagFilesRequest,
) (*vertexpb.ListRagFilesResponse, error) {
	if err := checkParent(r.GetParent(), "ragCorpora"); err != nil {
		return nil, err
	}
	page, next, err := pageOf(f.server.filesIn(r.GetParent()), r.GetPageSize(), maxPageSize, r.GetPageToken())
	if err != nil {
		return nil, err
	}
	response := &vertexpb.ListRagFilesResponse{NextPageToken: next}
	for _, file := range page {
		response.RagFiles = append(response.RagFiles, file.meta)
	}
	return response, nil
}

func (f *ragFileService) GetRagFile(_ context.Context, r *vertexpb.GetRagFileRequest) (*vertexpb.RagFile, error) {
	for _, file := range f.server.files {
		if file.meta.GetName() == r.GetName() {
			return file.meta, nil
		}
	}
	return nil, notFound(r.GetName())
}

func (f *ragFileService) DeleteRagFile(ctx context.Context, r *vertexpb.DeleteRagFileRequest) (*longrunningpb.Operation, error) {
	meta, err := f.GetRagFile(ctx, &vertexpb.GetRagFileRequest{Name: r.GetName()})
	if err != nil {
		return nil, err
	}
	return f.server.beginOperation(r.GetName(), func() (proto.Message, error) {
		f.server.files = slices.DeleteFunc(f.server.files, func(file *ragFile) bool { return file.meta == meta })
		return &emptypb.Empty{}, nil
	}), nil
}

type retrievalService struct {
	server *Server
}

func (v *retrievalService) RetrieveContexts(
	_ context.Context, r *vertexpb.RetrieveContextsRequest,
) (*vertexpb.RetrieveContextsResponse, error) {
	sources := r.GetVertexRagStore().GetRagResources()
	query := r.GetQuery().GetText()
	settings := r.GetQuery().GetRagRetrievalConfig()
	if len(sources) != 1 || query == "" || settings.GetTopK() < 1 {
		return nil, invalid("want one corpus, a query's text, and top_k in rag_retrieval_config")
	}
	corpus, onlyFiles := sources[0].GetRagCorpus(), sources[0].GetRagFileIds()
	if err := checkParent(corpus, "ragCorpora"); err != nil {
		return nil, err
	}
	threshold := cmp.Or(settings.GetFilter().GetVectorDistanceThreshold(), anyDistance)
	var hits []*vertexpb.RagContexts_Context
	for _, file := range v.server.filesIn(corpus) {
		if len(onlyFiles) == 0 || slices.Contains(onlyFiles, file.id()) {
			hits = append(hits, file.search(query, threshold)...)
		}
	}
	slices.SortStableFunc(hits, func(a, b *vertexpb.RagContexts_Context) int { return cmp.Compare(a.GetScore(), b.GetScore()) })
	page, _, err := pageOf(hits, settings.GetTopK(), 0, "")
	if err != nil {
		return nil, err
	}
	return &vertexpb.RetrieveContextsResponse{Contexts: &vertexpb.RagContexts{Contexts: page}}, nil
}

func (f *ragFile) id() string { return path.Base(f.meta.GetName()) }

// search returns the file's chunks whose distance from the query is under the threshold.
func (f *ragFile) search(query string, threshold float64) []*vertexpb.RagContexts_Context {
	var hits []*vertexpb.RagContexts_Context
	for _, text := range f.chunks {
		if score := distance(text, query); score < threshold {
			hits = append(hits, &vertexpb.RagContexts_Context{
				SourceUri:         f.meta.GetDisplayName(),
				SourceDisplayName: f.meta.GetDisplayName(),
				Text:              text,
				Score:             &score,
				Chunk:             &vertexpb.RagChunk{Text: text, FileId: f.id()},
			})
		}
	}
	return hits
}
