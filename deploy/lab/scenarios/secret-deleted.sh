story="A clean-up deletes a Secret that running pods have mounted. Nothing happens until a harmless release, just after an edit to the other volume, starts new pods that cannot mount it."

stage() {
  admin create namespace mail
  account mail janitor
  ci -n mail create secret generic smtp-login --from-literal password=not-a-real-one
  ci -n mail create configmap templates --from-literal footer=one
  workload Deployment mail sender 2 lab.test/busybox:1 default 'sleep 9999'
  ci -n mail patch deployment sender -p '{"spec":{"template":{"spec":{
    "volumes":[{"name":"login","secret":{"secretName":"smtp-login"}},{"name":"templates","configMap":{"name":"templates"}}],
    "containers":[{"name":"main","volumeMounts":[{"name":"login","mountPath":"/login"},{"name":"templates","mountPath":"/templates"}]}]}}}}'
  settle mail deployment/sender
}

act() {
  sleep 15
  expect '{symptom: "mount", needs: "audit", cause: ["Secret mail/smtp-login"], actor: "system:serviceaccount:mail:janitor", confidence: "linked",
    within: 150, innocent: ["Deployment mail/sender", "ConfigMap mail/templates"], mentions: ["sender"]}'
  as mail/janitor -n mail delete secret smtp-login
  sleep 20
  ci -n mail patch configmap templates -p '{"data":{"footer":"two"}}'
  ci -n mail set image deployment/sender main=lab.test/busybox:2
  sleep 100
}
