package calc

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	for expression, want := range map[string]any{
		"2 + 3 * 4": int64(14), "7 / 2": 3.5, "0.1 + 0.2": 0.3, "1/3 * 3": int64(1),
		"-2^2": int64(-4), "2**-2": 0.25, "2^3^2": int64(512), "9^0.5": int64(3), "1^1e300": int64(1),
		"-7 % 3": int64(2), "7%3": int64(1), "5.5 % 2": 1.5,
		"9223372036854775807 + 1": "9223372036854775808", "9007199254740992 + 1": "9007199254740993",
		"factorial(20)": "2432902008176640000", "2^1000 / 2^999": int64(2), "sqrt(4) * 1e30": 2e30,
		"round(2.675, 2)": 2.68, "round(-2.5)": int64(-3), "round(1250, -2)": int64(1300),
		"floor(-1.5)": int64(-2), "ceil(1.2)": int64(2), "abs(-3)": int64(3), "pow(2, 10)": int64(1024),
		"sum(1, 2, 3)": int64(6), "mean([1, 2])": 1.5, "median(9, 1, 3, 5)": int64(4), "median(7)": int64(7),
		"min(3, 1)": int64(1), "max([3, 1])": int64(3), "log(1000, 10)": int64(3), "ln(e)": int64(1),
		"cos(pi)": int64(-1), "round(1000 * 1.0001^5000, 2)": 1648.68,
	} {
		if got, err := Evaluate(expression); err != nil || got != want {
			t.Errorf("%s = %#v, %v; want %#v", expression, got, err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for expression, want := range map[string]string{
		" ": "empty", "1 +": "not valid", "1,000 + 1": "not valid", "x + 1": `"x" is not a number`,
		"1/0": "division by zero", "1 % 0.0": "division by zero", "0^-1": "division by zero",
		"9^9^9": "too large", "1e308 * 10": "too large", "0.1^1e9": "close to zero", "sqrt(-1)": "not a real number",
		"99999999999999999999": "64 bits", "factorial(1e9)": "0 to 170", "round(1, 1e9)": "places",
		"7 // 2": "floor(a / b)", "20% + 5": "percentage", "15% of 80": "percentage", "log(2, 1)": "base",
		"1..1000000000": "no operator ..", `repeat("a", 1e9)`: "no function repeat", "map(1..9, #)": "no function map",
		"let x = 2; x * x": "not arithmetic", `"a" + "b"`: "not arithmetic", "mean([])": "0 arguments",
		strings.Repeat("(", 5000): "limit is 2000",
	} {
		if got, err := Evaluate(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s = %v, %v; want an error with %q", expression, got, err, want)
		}
	}
}

func TestEveryNumberIsBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var grow func(depth int) string
	grow = func(depth int) string {
		if depth == 0 {
			return pick("0", "-1", "3", "170", "0.7", "1.0000001", "1e300", "1e-300", "9223372036854775807")
		}
		form := pick("(%s)+(%s)", "(%s)*(%s)", "(%s)/(%s)", "(%s)%%(%s)", "(%s)^(%s)", "round(%s,%s)", "log(%s,%s)")
		return fmt.Sprintf(form, grow(depth-1), grow(random.IntN(depth)))
	}
	for range 2000 {
		expression := grow(3)
		tree, err := parse(expression)
		if err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		if n, err := evaluate(tree); err == nil && n.bits() > maxBits {
			t.Errorf("%s has %d bits", expression, n.bits())
		}
	}
}

func BenchmarkCostly(b *testing.B) {
	expression := strings.Repeat("(7/9)^600+", 199) + "1"
	for b.Loop() {
		if _, err := Evaluate(expression); err != nil {
			b.Fatal(err)
		}
	}
}
