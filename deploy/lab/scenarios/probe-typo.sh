story="A release of a workload that replaces all its pods at once has the wrong port in its readiness probe. Its Service gets a new label and its ConfigMap an edit right afterwards."

stage() {
  admin create namespace auth
  ci -n auth create configmap login --from-literal ttl=60
  workload Deployment auth login 2 lab.test/busybox:1 default 'httpd -f -p 80'
  ci -n auth patch deployment login -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},"template":{"spec":{"volumes":[{"name":"c","configMap":{"name":"login"}}],
    "containers":[{"name":"main","volumeMounts":[{"name":"c","mountPath":"/c"}],"readinessProbe":{"tcpSocket":{"port":80},"periodSeconds":2}}]}}}}'
  ci -n auth expose deployment login --port 80
  settle auth deployment/login
}

act() {
  sleep 15
  oncall -n auth patch configmap login -p '{"data":{"ttl":"90"}}'
  sleep 5
  expect '{symptom: "endpoints", cause: ["Deployment auth/login"], actor: "system:serviceaccount:ci:deployer", confidence: "linked",
    innocent: ["ConfigMap auth/login", "Service auth/login"], mentions: ["readinessProbe"]}'
  ci -n auth patch deployment login -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","readinessProbe":{"tcpSocket":{"port":8080}}}]}}}}'
  oncall -n auth label service login tier=edge
  sleep 85
}
