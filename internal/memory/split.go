package memory

// maxStatesInCall keeps one call from holding a server up for long.
const maxStatesInCall = 256

// SplitIntoCalls puts items in lists, none of which has a state twice or is too
// long for one call to a store.
func SplitIntoCalls[T any](items []T, stateOf func(T) ID) (calls [][]T) {
	firstWithRoom := 0
	nextCallOf := map[ID]int{}
	for _, item := range items {
		state := stateOf(item)
		i := max(firstWithRoom, nextCallOf[state])
		for i < len(calls) && len(calls[i]) == maxStatesInCall {
			i++
		}
		if i == len(calls) {
			calls = append(calls, nil)
		}
		calls[i] = append(calls[i], item)
		nextCallOf[state] = i + 1
		if len(calls[firstWithRoom]) == maxStatesInCall {
			firstWithRoom++
		}
	}
	return calls
}
