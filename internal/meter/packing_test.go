package meter

import "testing"

func TestAShapeHasRoomForEightAlgorithmsAndABlock(t *testing.T) {
	type fraction struct{ tokens, period int64 }
	extremes := []fraction{
		{tokens: 0, period: 0},
		{tokens: 0, period: int64(MaxSpan)},
		{tokens: 1, period: maxProduct * micro},
		{tokens: 1 << 26, period: 1 << 26 * micro},
		{tokens: 1<<40 - 1, period: 4095 * micro},
	}
	for algorithm := range Algorithm(8) {
		if algorithm == OnCalendar {
			continue // It counts in seconds; see below.
		}
		for _, want := range extremes {
			s := State{Shape: packShape(algorithm, want.tokens, want.period)}
			s.Block(1)
			var got fraction
			got.tokens, got.period = s.fraction()
			if s.algorithm() != algorithm || got != want {
				t.Errorf("%v %+v came back as %v %+v", algorithm, want, s.algorithm(), got)
			}
		}
	}
}

func TestAShapeHasRoomForTheLongestCalendarAndItsTag(t *testing.T) {
	s := State{Shape: packShape(OnCalendar, calendarTagModulus, int64(MaxSpan))}
	tag, _ := s.fraction()
	if s.algorithm() != OnCalendar || tag != calendarTagModulus || s.period() != int64(MaxSpan) || s.hasBlock() {
		t.Errorf("it came back as %v, tag %d, period %d", s.algorithm(), tag, s.period())
	}
}
