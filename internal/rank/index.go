package rank

import (
	"slices"
	"strings"
	"time"
)

// A Doc is one message.
type Doc struct {
	// Session groups the docs of one conversation, which are added in order.
	Session string
	Author  string
	Time    time.Time
	Text    string
}

// An Index holds docs, numbered from 0 as they are added. Searches may run at once, but not beside Add.
type Index struct {
	docs     []doc
	sessions []session
	terms    map[string]*postings
	// byWord spares the stemmer a word that it has seen. A stop word maps to nil.
	byWord    map[string]*postings
	sessionAt map[string]int32
	authors   []string
	words     int
	bytes     int
}

const none = -1

type doc struct {
	session, author int32
	// before and after are its neighbours in its session, or none.
	before, after int32
	length        int32
	day           int32
	asks          bool
	tellsWhen     bool
}

type session struct {
	last   int32
	length int32
}

type postings []posting

type posting struct {
	doc, count int32
}

// New returns an empty Index.
func New() *Index {
	return &Index{terms: map[string]*postings{}, byWord: map[string]*postings{}, sessionAt: map[string]int32{}}
}

// Bytes is roughly how much memory the index takes.
func (x *Index) Bytes() int { return x.bytes }

// Add indexes more docs.
func (x *Index) Add(docs ...Doc) {
	for _, d := range docs {
		x.add(d)
	}
}

func (x *Index) add(d Doc) {
	number := int32(len(x.docs))
	added := doc{session: x.session(d.Session), author: x.author(d.Author), after: none, day: dayOf(d.Time)}
	folded := fold(d.Text)
	added.asks = strings.Contains(folded, "?")
	for _, word := range wordsOf(folded) {
		added.tellsWhen = added.tellsWhen || timeWords[word]
		list := x.postingsOf(word)
		if list == nil {
			continue
		}
		if added.length++; len(*list) > 0 && (*list)[len(*list)-1].doc == number {
			(*list)[len(*list)-1].count++
		} else {
			*list, x.bytes = append(*list, posting{number, 1}), x.bytes+12
		}
	}
	s := &x.sessions[added.session]
	if added.before = s.last; s.last != none {
		x.docs[s.last].after = number
	}
	s.last, s.length = number, s.length+added.length
	x.docs, x.words, x.bytes = append(x.docs, added), x.words+int(added.length), x.bytes+40
}

func (x *Index) postingsOf(word string) *postings {
	list, known := x.byWord[word]
	if known {
		return list
	}
	word = strings.Clone(word) // It would keep its whole text alive.
	if term := termOf(word); term != "" {
		if list = x.terms[term]; list == nil {
			list = new(postings)
			x.terms[term] = list
		}
	}
	x.byWord[word], x.bytes = list, x.bytes+2*len(word)+120
	return list
}

func (x *Index) session(name string) int32 {
	at, ok := x.sessionAt[name]
	if !ok {
		at = int32(len(x.sessions))
		x.sessionAt[name], x.sessions = at, append(x.sessions, session{last: none})
	}
	return at
}

func (x *Index) author(name string) int32 {
	name = fold(name)
	if at := slices.Index(x.authors, name); at >= 0 {
		return int32(at)
	}
	x.authors = append(x.authors, name)
	return int32(len(x.authors) - 1)
}
