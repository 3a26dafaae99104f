package rank

import (
	"hash/maphash"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A key stands for a term, an author or a session, in 8 bytes however long the name is.
// Two names share one with a chance of 1 in 2^64, and nobody outside the process knows the seed.
type key uint64

var seed = maphash.MakeSeed()

func keyOf(name string) key { return key(maphash.String(seed, name)) }

// A word is what ranking makes of one word of a text.
type word struct {
	term                   key
	saysNothing, tellsWhen bool
}

// knownWords caches the results of lookUp, because stemming is most of the cost of an index. Full, it takes about 3 MiB.
// New fails only for a size that is not positive.
var knownWords, _ = lru.New[key, word](1 << 15)

// lookUp returns what ranking makes of one folded word.
func lookUp(text string) word {
	spelling := keyOf(text)
	if known, ok := knownWords.Get(spelling); ok {
		return known
	}
	term := termOf(text)
	found := word{term: keyOf(term), saysNothing: term == "", tellsWhen: timeWords[text]}
	knownWords.Add(spelling, found)
	return found
}
