package sidecar

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestListDecodesAsASliceDoes(t *testing.T) {
	inputs := []string{"null", "{}", "1", `[1,"a"]`, "[1,", "[1 2]", "[null]"}
	for _, n := range []int{0, 1, 255, 256, 257, 512, 1000} {
		inputs = append(inputs, "["+repeat(n, "%d")+"]")
	}
	for _, input := range inputs {
		var got list[int]
		var want []int
		gotErr, wantErr := json.Unmarshal([]byte(input), &got), json.Unmarshal([]byte(input), &want)
		if (gotErr == nil) != (wantErr == nil) || (wantErr == nil && !slices.Equal(got, want)) {
			t.Errorf("%.40s: got %d items and %v, want %d and %v", input, len(got), gotErr, len(want), wantErr)
		}
	}
}
