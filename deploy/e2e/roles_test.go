//go:build e2e && linux

package e2e

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The two halves on an external NATS. The correlators have no volume, and are all replaced mid-incident.
func TestRoles(t *testing.T) {
	archive := buildImage(t)
	l := startLab(t)
	out, nats := l.outside(), "nats: {url: \"nats://nats.example.test:"+l.nats()+"\"}\n"
	l.prepare(archive)
	l.kubectl("create configmap seen --from-literal flag=off")
	ingest := l.install("aftershock-ingest", nats+"role: ingest\ncluster: lab-1")
	correlate := l.install("aftershock", nats+out.values()+`
role: correlate
replicas: 2
persistence: {enabled: false}
service: {clusterIP: `+serviceIP+`}`)
	ingest.awaitPod("")
	uid := correlate.awaitPod("")
	api := correlate.api()
	api.awaitSources("objects", "events", "dns")

	l.apply(flagRule)
	l.await("the rule is in force", func() bool { return l.peek("get rules -o jsonpath={..status.state}") == "Active" })
	api.awaitSources("objects")
	l.kubectl(`patch configmap seen -p {"data":{"flag":"on"}}`)
	found := api.awaitIncident("flag-changed")
	assert.Equal(t, "lab-1", found.Cluster)
	message := out.awaitMessage(found.ID)

	l.kubectl("-n aftershock delete pod aftershock-0 aftershock-1")
	correlate.awaitPod(uid)
	l.await("the same thread says that it is resolved", func() bool { return out.resolved(message) })
	assert.Len(t, out.messages(""), 1)
	ingest.doctor()
	correlate.doctor()
}

// The plain manifests, applied as the docs say.
func TestManifests(t *testing.T) {
	archive := buildImage(t)
	l := startLab(t)
	l.prepare(archive)
	l.kubectl("-n aftershock create secret generic aftershock --from-literal AFTERSHOCK_TOKEN=a-token-for-this-test")
	l.kubectl("apply -f " + l.path("deploy/manifests/aftershock.yaml"))
	r := &release{l, "aftershock"}
	r.awaitPod("")
	address := l.kubectl("-n aftershock get service aftershock -o jsonpath={.spec.clusterIP}")
	api{l, "http://" + address + ":9740", "a-token-for-this-test"}.awaitSources("objects", "events", "dns")
	r.doctor()
}

// nats starts a server and gives its port on the hub.
func (l *lab) nats() (port string) {
	nats, err := server.NewServer(&server.Options{JetStream: true, StoreDir: l.TempDir(), DontListen: true, NoSigs: true})
	require.NoError(l, err)
	nats.Start()
	l.Cleanup(nats.Shutdown)
	require.True(l, nats.ReadyForConnections(time.Minute))

	listener, port := l.listen()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if inner, err := nats.InProcessConn(); err == nil {
				go pipe(client, inner)
				go pipe(inner, client)
			}
		}
	}()
	return port
}
