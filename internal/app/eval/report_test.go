package eval

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestTextStaysTextInTheReports(t *testing.T) {
	const hostile = "]]></failure><testcase name=\"x\"/> & \x1b[2J\x00\uffff\u202e\n1 passed, 0 failed"
	b := newBench(t)
	b.write("a.evalset.json", `{"eval_set_id": "<s>", "eval_cases": [
		{"eval_id": "good", `+turns(say("a", answer("a")))+`},
		{"eval_id": `+apitest.Quote(hostile)+`, `+turns(say(hostile, answer("other")))+`}]}`)
	results := b.run()
	report := b.want(results, "PASS FAIL")
	lacks(t, "the report", report, "\x1b", "\x00", "\u202e", "\n1 passed, 0 failed")

	results = append(results, &Result{Case: results[0].Case, secrets: results[0].secrets, Err: errors.New("the server is <down>")})
	data, err := JUnit("shop", results)
	apitest.Equal(t, "writing", err, nil)
	var read struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Cases    []struct {
			Name    string `xml:"name,attr"`
			Failure string `xml:"failure"`
			Error   string `xml:"error"`
		} `xml:"testsuite>testcase"`
	}
	apitest.Equal(t, "reading", xml.Unmarshal(data, &read), nil)
	apitest.Equal(t, "counts", [4]int{len(read.Cases), read.Tests, read.Failures, read.Errors}, [4]int{3, 3, 1, 1})
	apitest.Equal(t, "the name", strings.HasPrefix(read.Cases[1].Name, "]]></failure><testcase"), true)
	apitest.Contains(t, "the failure", read.Cases[1].Failure, `actual:     ]]></failure><testcase name="x"/> &`)
	apitest.Contains(t, "the error", read.Cases[2].Error, "the server is <down>")
}

func TestAScoreIsNeverShownOnTheWrongSideOfItsThreshold(t *testing.T) {
	apitest.Equal(t, "just under", mark{threshold: 0.8, score: new(0.7999)}.shownScore(), "0.7999")
	apitest.Equal(t, "well over", mark{threshold: 0.8, score: new(0.8889)}.shownScore(), "0.89")
}
