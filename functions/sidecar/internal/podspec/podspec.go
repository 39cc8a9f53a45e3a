// Package podspec has the shape of a Container and a Volume, generated from
// k8s.io/api/core/v1. Importing that package itself would link and initialise
// most of apimachinery, which every cold start would pay for.
package podspec

//go:generate go test -run TestTypesAreCurrent . -update
