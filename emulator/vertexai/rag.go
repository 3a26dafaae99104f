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

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hearth/hearth/internal/provider/googleapi"
)

const (
	maxTextFile = 10 << 20
	// chunkBytes is about the 1,024 tokens of the service's chunks.
	chunkBytes = 4 << 10
)

type ragFile struct {
	meta   *aiplatformpb.RagFile
	chunks []string
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) {
	file, err := readUpload(w, r)
	if err == nil {
		_, err = s.call("UploadRagFile", func() (any, error) {
			corpus := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/upload/v1/"), ":upload")
			file.meta.Name, s.files = corpus+"/"+s.newID(), append(s.files, file)
			return nil, nil
		})
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		code := googleapi.StatusOf(status.Code(err))
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, code, status.Convert(err).Message())
		return
	}
	fmt.Fprintf(w, `{"ragFile":%s}`, protojson.Format(file.meta))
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
	var metadata aiplatformpb.UploadRagFileRequest
	if err := protojson.Unmarshal([]byte(r.FormValue("metadata")), &metadata); err != nil {
		return nil, invalid("the part named metadata: %v", err)
	}
	if name := metadata.GetRagFile().GetDisplayName(); name == "" || utf8.RuneCountInString(name) > 128 {
		return nil, invalid("display_name must have 1 to 128 characters")
	}
	text, err := io.ReadAll(part)
	if err != nil || len(text) == 0 || !utf8.Valid(text) {
		return nil, invalid("the file must be UTF-8 text")
	}
	file := &ragFile{meta: metadata.GetRagFile(), chunks: []string{""}}
	for line := range strings.Lines(string(text)) {
		if last := &file.chunks[len(file.chunks)-1]; *last == "" || len(*last)+len(line) <= chunkBytes {
			*last += line
		} else {
			file.chunks = append(file.chunks, line)
		}
	}
	return file, nil
}

func (s *Server) filesIn(corpus string) []*ragFile {
	return slices.DeleteFunc(slices.Clone(s.files), func(f *ragFile) bool { return !strings.HasPrefix(f.meta.GetName(), corpus+"/") })
}

type ragFileService struct {
	aiplatformpb.UnimplementedVertexRagDataServiceServer
	s *Server
}

func (f *ragFileService) ListRagFiles(_ context.Context, r *aiplatformpb.ListRagFilesRequest) (*aiplatformpb.ListRagFilesResponse, error) {
	page, next, err := pageOf(f.s.filesIn(r.GetParent()), r.GetPageSize(), 100, r.GetPageToken())
	response := &aiplatformpb.ListRagFilesResponse{NextPageToken: next}
	for _, file := range page {
		response.RagFiles = append(response.RagFiles, file.meta)
	}
	return response, cmp.Or(checkParent(r.GetParent(), "ragCorpora"), err)
}

func (f *ragFileService) GetRagFile(_ context.Context, r *aiplatformpb.GetRagFileRequest) (*aiplatformpb.RagFile, error) {
	for _, file := range f.s.files {
		if file.meta.GetName() == r.GetName() {
			return file.meta, nil
		}
	}
	return nil, notFound(r.GetName())
}

func (f *ragFileService) DeleteRagFile(ctx context.Context, r *aiplatformpb.DeleteRagFileRequest) (*longrunningpb.Operation, error) {
	meta, err := f.GetRagFile(ctx, &aiplatformpb.GetRagFileRequest{Name: r.GetName()})
	if err != nil {
		return nil, err
	}
	return f.s.begin(r.GetName(), func() (proto.Message, error) {
		f.s.files = slices.DeleteFunc(f.s.files, func(file *ragFile) bool { return file.meta == meta })
		return &emptypb.Empty{}, nil
	}), nil
}

type retrievalService struct {
	aiplatformpb.UnimplementedVertexRagServiceServer
	s *Server
}

func (v *retrievalService) RetrieveContexts(_ context.Context, r *aiplatformpb.RetrieveContextsRequest) (*aiplatformpb.RetrieveContextsResponse, error) {
	sources, settings := r.GetVertexRagStore().GetRagResources(), r.GetQuery().GetRagRetrievalConfig()
	if len(sources) != 1 || r.GetQuery().GetText() == "" || settings.GetTopK() < 1 {
		return nil, invalid("want one corpus, a query's text, and top_k in rag_retrieval_config")
	} else if err := checkParent(sources[0].GetRagCorpus(), "ragCorpora"); err != nil {
		return nil, err
	}
	threshold := cmp.Or(settings.GetFilter().GetVectorDistanceThreshold(), 2)
	var hits []*aiplatformpb.RagContexts_Context
	for _, file := range v.s.filesIn(sources[0].GetRagCorpus()) {
		id, name := path.Base(file.meta.GetName()), file.meta.GetDisplayName()
		if only := sources[0].GetRagFileIds(); len(only) > 0 && !slices.Contains(only, id) {
			continue
		}
		for _, text := range file.chunks {
			if d := distance(text, r.GetQuery().GetText()); d < threshold {
				hits = append(hits, &aiplatformpb.RagContexts_Context{
					SourceUri: name, SourceDisplayName: name, Text: text, Score: &d, Chunk: &aiplatformpb.RagChunk{Text: text, FileId: id},
				})
			}
		}
	}
	slices.SortStableFunc(hits, func(a, b *aiplatformpb.RagContexts_Context) int { return cmp.Compare(a.GetScore(), b.GetScore()) })
	page, _, err := pageOf(hits, settings.GetTopK(), 0, "")
	return &aiplatformpb.RetrieveContextsResponse{Contexts: &aiplatformpb.RagContexts{Contexts: page}}, err
}
