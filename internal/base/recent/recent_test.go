package recent

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func expect(t *testing.T, c *Cache[string, string], want string) {
	t.Helper()
	var held strings.Builder
	for _, key := range []string{"a", "b", "c"} {
		held.WriteString(c.Get(key))
	}
	if held.String() != want {
		t.Errorf("the cache holds %q, want %q", &held, want)
	}
}

func TestTheLeastRecentlyUsedValueMakesRoom(t *testing.T) {
	c := New[string, string](10, time.Hour)
	c.Put("a", "A", 5)
	c.Put("b", "B", 5)
	c.Put("b", "B", 5)
	expect(t, c, "AB")
	c.Get("a")
	c.Put("c", "C", 1)
	expect(t, c, "AC")
	c.Put("b", "B", 11)
	expect(t, c, "B")
	c.Remove("b")
	c.Put("a", "A", 5)
	c.Put("c", "C", 5)
	expect(t, c, "AC")
	c.Clear()
	expect(t, c, "")
}

func TestAValueGoesAtItsAgeThoughNobodyLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[string, string](10, time.Minute)
		c.Put("a", "A", 1)
		c.Put("b", "B", 1)
		time.Sleep(59 * time.Second)
		c.Put("b", "B", 1)
		expect(t, c, "AB")
		time.Sleep(2 * time.Second)
		expect(t, c, "B")
		time.Sleep(time.Minute)
		synctest.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.entries.Len() != 0 || c.bytes != 0 || c.expiring {
			t.Errorf("%d values of %d bytes are left", c.entries.Len(), c.bytes)
		}
	})
}

func TestACacheCanBeUsedWithAFakeClockAndClearedWithout(t *testing.T) {
	c := New[string, string](10, time.Minute)
	synctest.Test(t, func(*testing.T) { c.Put("a", "A", 1) })
	expect(t, c, "A")
	c.Clear()
	expect(t, c, "")
}
