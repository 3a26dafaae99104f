package calc

import (
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
)

const unlimited = math.MaxInt

type function struct {
	// least and most bound the number of arguments.
	least, most int
	apply       func(args []number) (number, error)
}

var functions = map[string]function{
	"abs":   exactly(func(r *big.Rat) *big.Rat { return new(big.Rat).Abs(r) }),
	"floor": exactly(floor),
	"ceil":  exactly(func(r *big.Rat) *big.Rat { return new(big.Rat).Neg(floor(new(big.Rat).Neg(r))) }),
	"round": {1, 2, round},

	"min":    {1, unlimited, func(args []number) (number, error) { return slices.MinFunc(args, compare), nil }},
	"max":    {1, unlimited, func(args []number) (number, error) { return slices.MaxFunc(args, compare), nil }},
	"sum":    {1, unlimited, sum},
	"mean":   {1, unlimited, mean},
	"median": {1, unlimited, median},

	"factorial": {1, 1, factorial},
	"pow":       {2, 2, func(args []number) (number, error) { return power(args[0], args[1]) }},
	"log":       {1, 2, logarithm},

	"sqrt": roughly(math.Sqrt), "cbrt": roughly(math.Cbrt), "exp": roughly(math.Exp),
	"ln": roughly(math.Log), "log2": roughly(math.Log2), "log10": roughly(math.Log10),
	"sin": roughly(math.Sin), "cos": roughly(math.Cos), "tan": roughly(math.Tan),
	"asin": roughly(math.Asin), "acos": roughly(math.Acos), "atan": roughly(math.Atan),
}

// Functions lists the names of the functions, with commas between.
func Functions() string { return strings.Join(slices.Sorted(maps.Keys(functions)), ", ") }

func exactly(f func(*big.Rat) *big.Rat) function {
	return function{1, 1, func(args []number) (number, error) { return derive(f(args[0].Rat), args...) }}
}

func roughly(f func(float64) float64) function {
	return function{1, 1, func(args []number) (number, error) { return approximate(f(args[0].float())) }}
}

func compare(a, b number) int { return a.Cmp(b.Rat) }

// round takes halves away from zero.
func round(args []number) (number, error) {
	scale := whole(1)
	if len(args) == 2 {
		if _, ok := args[1].within(-100, 100); !ok {
			return number{}, errors.New("the number of places must be a whole number from -100 to 100")
		}
		scale, _ = power(whole(10), args[1])
	}
	r, _ := new(big.Rat).SetString(new(big.Rat).Mul(args[0].Rat, scale.Rat).FloatString(0))
	return derive(r.Quo(r, scale.Rat), args...)
}

func sum(args []number) (total number, err error) {
	total = whole(0)
	for _, arg := range args {
		if total, err = operators["+"](total, arg); err != nil {
			break
		}
	}
	return total, err
}

func mean(args []number) (number, error) {
	total, err := sum(args)
	if err != nil {
		return number{}, err
	}
	return divide(total, whole(len(args)))
}

func median(args []number) (number, error) {
	slices.SortFunc(args, compare)
	return mean(args[(len(args)-1)/2 : len(args)/2+1])
}

func factorial(args []number) (number, error) {
	n, ok := args[0].within(0, 170)
	if !ok {
		return number{}, errors.New("it takes a whole number from 0 to 170")
	}
	return derive(new(big.Rat).SetInt(new(big.Int).MulRange(1, int64(n))), args...)
}

func logarithm(args []number) (number, error) {
	result := math.Log(args[0].float())
	if len(args) == 2 {
		if args[1].Sign() <= 0 || args[1].float() == 1 {
			return number{}, errors.New("the base must be positive and not 1")
		}
		result /= math.Log(args[1].float())
		// The quotient for log(1000, 10) falls just short of 3.
		if nearest := math.Round(result); math.Pow(args[1].float(), nearest) == args[0].float() {
			result = nearest
		}
	}
	return approximate(result)
}
