package rag

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file names, lists and deletes the files of the corpus. A file's display name is
// hearth-OWNER-INCARNATION-SEQ-PART-TIME. OWNER and INCARNATION are digests, so no
// choice of id makes one user's prefix match another's.

// author is the Author of every memory, since several may speak in one file. Each line of the file names its speaker.
const author = "conversation"

// prefixOf returns the start of the names of a user's files.
func prefixOf(user sessionstore.User) string {
	return "hearth-" + record.Digest(fmt.Appendf(nil, "%q %q", user.App, user.ID)) + "-"
}

func nameOf(batch memorybank.Batch) string {
	first, last := batch.Entries[0], batch.Entries[len(batch.Entries)-1]
	return fmt.Sprintf("%s%d-%d-%d", sessionPrefixOf(batch), first.Seq, first.Part, max(last.Time.Unix(), 0))
}

func sessionPrefixOf(batch memorybank.Batch) string {
	return fmt.Sprintf("%s%.16s-", prefixOf(batch.Session.Owner()), record.Digest([]byte(batch.Incarnation)))
}

func owns(user sessionstore.User, name string) bool { return strings.HasPrefix(name, prefixOf(user)) }

func timeOf(name string) time.Time {
	seconds, _ := strconv.ParseInt(name[strings.LastIndex(name, "-")+1:], 10, 64)
	return time.Unix(seconds, 0).UTC()
}

// filesOf returns the user's files. It lists the whole corpus, since the service cannot filter the list.
func (b *Bank) filesOf(ctx context.Context, user sessionstore.User) ([]*vertexpb.RagFile, error) {
	const pageSize = 100
	var files []*vertexpb.RagFile
	token := ""
	for {
		page, next, err := b.client.RagFiles(b.corpus).Page(ctx, pageSize, token)
		if err != nil {
			return nil, err
		}
		for _, file := range page {
			if owns(user, file.GetDisplayName()) {
				files = append(files, file)
			}
		}
		if next == "" {
			break
		}
		token = next
	}
	slices.SortFunc(files, func(a, b *vertexpb.RagFile) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return files, nil
}

// List implements [memorybank.Bank]. The service cannot return a whole file, so a memory's text is the file's chunks, joined.
func (b *Bank) List(
	ctx context.Context, user sessionstore.User, page sessionstore.Page,
) (found []memorybank.Memory, next string, err error) {
	if page.Token != "" && !vertexapi.IsID(page.Token) {
		return nil, "", fmt.Errorf("%w: the page token is not one that a list of memories gave", sessionstore.ErrInvalid)
	}
	files, err := b.filesOf(ctx, user)
	if err != nil {
		return nil, "", err
	}
	files = slices.DeleteFunc(files, func(f *vertexpb.RagFile) bool { return path.Base(f.GetName()) <= page.Token })
	if len(files) > page.Size {
		files = files[:page.Size]
		next = path.Base(files[page.Size-1].GetName())
	}
	for _, file := range files {
		memory := memorybank.Memory{ID: path.Base(file.GetName()), Kind: memorybank.KindMessage, Author: author, Time: timeOf(file.GetDisplayName())}
		whole, err := b.retrieve(ctx, user, author, &vertexpb.RagRetrievalConfig{TopK: maxTopK}, memory.ID)
		if err != nil {
			return nil, "", err
		}
		if len(whole) > 0 {
			memory.Text = whole[0].Text
		}
		found = append(found, memory)
	}
	return found, next, nil
}

// Forget implements [memorybank.Bank]. It removes a whole file.
func (b *Bank) Forget(ctx context.Context, user sessionstore.User, id string) error {
	notFound := fmt.Errorf("%w: %.64q", memorybank.ErrNotFound, id)
	if !vertexapi.IsID(id) {
		return notFound
	}
	file, err := vertexapi.Call(ctx, b.client.GetRagFile, &vertexpb.GetRagFileRequest{Name: b.corpus + "/ragFiles/" + id})
	if status.Code(err) == codes.NotFound {
		return notFound
	}
	if err != nil {
		return err
	}
	if !owns(user, file.GetDisplayName()) {
		return notFound
	}
	return b.remove(ctx, file)
}

// ForgetUser implements [memorybank.Bank].
func (b *Bank) ForgetUser(ctx context.Context, user sessionstore.User) error {
	files, err := b.filesOf(ctx, user)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := b.remove(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bank) remove(ctx context.Context, file *vertexpb.RagFile) error {
	request := &vertexpb.DeleteRagFileRequest{Name: file.GetName()}
	err := vertexapi.Finish(ctx, b.client, b.client.DeleteRagFile, request)
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
