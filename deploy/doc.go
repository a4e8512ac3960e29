// Package deploy holds what installs Aftershock: the Helm chart, the plain manifests and the audit policy. Its
// tests check them, and with -update they write the files that are generated.
package deploy
