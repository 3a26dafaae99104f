package style

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// notInAnchor is what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	pages = append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md"))
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(proseOf(t, page), -1) {
			target := match[1]
			if !strings.Contains(target, "://") && !leadsSomewhere(t, page, target) {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(page), target)
			}
		}
	}
}

func leadsSomewhere(t *testing.T, page, target string) bool {
	file, anchor, _ := strings.Cut(target, "#")
	path := page
	if file != "" {
		path = filepath.Join(filepath.Dir(page), file)
	}
	if _, err := os.Stat(path); err != nil {
		return false
	}
	return anchor == "" || slices.Contains(anchorsOf(t, path), anchor)
}

func anchorsOf(t *testing.T, page string) []string {
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(proseOf(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func proseOf(t *testing.T, page string) string {
	return codeBlock.ReplaceAllString(readFile(t, page), "")
}
