package calc

import (
	"errors"
	"math"
	"math/big"
	"strconv"
)

// maxBits bounds a fraction's two parts. Past it, the fraction is rounded to a float64.
const maxBits = 2048

var (
	errZeroDivisor = errors.New("division by zero")
	errTooLarge    = errors.New("the result is infinite or too large: the limit is about 1.8e308")
	errTooSmall    = errors.New("the result is too close to zero: the limit is about 5e-324")
	errNotReal     = errors.New("the result is not a real number")
)

// A number is a fraction in the range of a float64. It is never changed once made.
type number struct {
	*big.Rat
	// rounded says that only about 16 digits are right.
	rounded bool
}

// decimal gives 1/10 for 0.1, and not the binary fraction nearest to it.
func decimal(f float64) *big.Rat {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, 64))
	return r
}

func approximate(f float64) (number, error) {
	switch {
	case math.IsNaN(f):
		return number{}, errNotReal
	case math.IsInf(f, 0):
		return number{}, errTooLarge
	}
	return number{Rat: decimal(f), rounded: true}, nil
}

// derive bounds a result, and marks it as rounded if an operand was.
func derive(r *big.Rat, operands ...number) (number, error) {
	n := number{Rat: r}
	f := n.float()
	switch {
	case f == 0 && r.Sign() != 0:
		return number{}, errTooSmall
	case math.IsInf(f, 0) || n.bits() > maxBits:
		return approximate(f)
	}
	for _, operand := range operands {
		n.rounded = n.rounded || operand.rounded
	}
	return n, nil
}

func (n number) bits() int { return max(n.Num().BitLen(), n.Denom().BitLen()) }

func (n number) float() float64 {
	f, _ := n.Float64()
	return f
}

// within returns n as an int, if it is a whole number from low to high.
func (n number) within(low, high int) (int, bool) {
	f := n.float()
	return int(f), n.IsInt() && f >= float64(low) && f <= float64(high)
}

func (n number) value() any {
	switch {
	case n.IsInt() && n.bits() <= 53:
		return n.Num().Int64()
	case n.IsInt() && !n.rounded:
		// On its way to the model, a JSON number passes through a float64.
		return n.Num().String()
	}
	return n.float()
}

var operators = map[string]func(a, b number) (number, error){
	"+":  func(a, b number) (number, error) { return derive(new(big.Rat).Add(a.Rat, b.Rat), a, b) },
	"-":  func(a, b number) (number, error) { return derive(new(big.Rat).Sub(a.Rat, b.Rat), a, b) },
	"*":  func(a, b number) (number, error) { return derive(new(big.Rat).Mul(a.Rat, b.Rat), a, b) },
	"/":  divide,
	"%":  remainder,
	"^":  power,
	"**": power,
}

func divide(a, b number) (number, error) {
	if b.Sign() == 0 {
		return number{}, errZeroDivisor
	}
	return derive(new(big.Rat).Quo(a.Rat, b.Rat), a, b)
}

// remainder has the sign of b, as in Python and spreadsheets.
func remainder(a, b number) (number, error) {
	if b.Sign() == 0 {
		return number{}, errZeroDivisor
	}
	r := floor(new(big.Rat).Quo(a.Rat, b.Rat))
	return derive(r.Sub(a.Rat, r.Mul(r, b.Rat)), a, b)
}

func power(base, exponent number) (number, error) {
	if base.Sign() == 0 && exponent.Sign() < 0 {
		return number{}, errZeroDivisor
	}
	// Twice the bound, so that a small base still gives every whole result in range exactly.
	most := 2 * maxBits / base.bits()
	n, ok := exponent.within(-most, most)
	if !ok {
		f := math.Pow(base.float(), exponent.float())
		if f == 0 && base.Sign() != 0 {
			return number{}, errTooSmall
		}
		return approximate(f)
	}
	times := big.NewInt(int64(max(n, -n)))
	r := new(big.Rat).SetFrac(new(big.Int).Exp(base.Num(), times, nil), new(big.Int).Exp(base.Denom(), times, nil))
	if n < 0 {
		r.Inv(r)
	}
	return derive(r, base, exponent)
}

func floor(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }
