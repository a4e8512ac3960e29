// Package e2e tests Aftershock in the lab, a real cluster. The tests need Linux and root, take minutes each,
// and run one at a time under the build tag e2e: see `make e2e`. LAB_NAME names the lab, by default e2e.
package e2e
