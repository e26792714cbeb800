package header

import "strconv"

const (
	smallNumberCount = 10_000
	smallNumberWidth = 4
)

// smallNumbers is "   0   1" and so on to "9999", so that most limits need no formatting.
var smallNumbers = func() string {
	text := make([]byte, 0, smallNumberWidth*smallNumberCount)
	for n := range int64(smallNumberCount) {
		for range smallNumberWidth - countDigits(n) {
			text = append(text, ' ')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(text)
}()

func smallNumber(n int64) string {
	end := smallNumberWidth * (n + 1)
	return smallNumbers[end-countDigits(n) : end]
}

func countDigits(small int64) int64 {
	switch {
	case small >= 1000:
		return 4
	case small >= 100:
		return 3
	case small >= 10:
		return 2
	default:
		return 1
	}
}
