package builtin_test

import (
	"fmt"
	"testing"

	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/memorybank/builtin"
)

// BenchmarkHundredThousand searches as preload_memory does: for 20 hits, with other words each time.
func BenchmarkHundredThousand(b *testing.B) {
	for name, options := range map[string]builtin.Options{"words": {}, "meaning": {Embedder: scatter{768}}} {
		b.Run(name, func(b *testing.B) {
			database := &meter{Backend: teststores.SQLite.Start(b)()}
			fill(b, builtin.New(database, options), 100_000)
			searches := 0
			search := func(b *testing.B, bank *builtin.Bank) {
				searches++
				_, err := bank.Search(b.Context(), user, fmt.Sprint("word0 word1 word2 word5 word20 word300 word", 1000+searches), 20)
				must(b, err)
			}
			measure := func(b *testing.B, bank func() *builtin.Bank) {
				loaded := database.loadedBy(func() {
					for b.Loop() {
						search(b, bank())
					}
				})
				b.ReportMetric(float64(loaded)/float64(b.N), "records/op")
			}
			b.Run("cold", func(b *testing.B) { measure(b, func() *builtin.Bank { return builtin.New(database, options) }) })
			b.Run("warm", func(b *testing.B) {
				bank := builtin.New(database, options)
				search(b, bank)
				measure(b, func() *builtin.Bank { return bank })
				b.ReportMetric(float64(bank.CachedBytes())/(1<<20), "MiB-cached")
			})
		})
	}
}
