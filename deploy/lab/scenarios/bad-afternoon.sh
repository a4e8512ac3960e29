story="Six unrelated faults are made within a minute, in six namespaces, and a seventh team scales its workload to zero on purpose."

stage() {
  local ns
  for ns in place hog disk ports scale; do
    admin create namespace $ns
    workload Deployment $ns $ns-api 2 lab.test/busybox:1 default 'httpd -f -p 80'
  done
  admin label node node-2 disk=ssd
  ci -n place patch deployment place-api -p '{"spec":{"template":{"spec":{"nodeSelector":{"disk":"ssd"}}}}}'
  ci -n ports expose deployment ports-api --port 80
  ci -n scale expose deployment scale-api --port 80
  admin create namespace agents
  workload DaemonSet agents agent 1 lab.test/busybox:1 default 'httpd -f -p 80'
  admin create namespace data
  workload StatefulSet data db 2 lab.test/busybox:1 default 'httpd -f -p 80'
  ci -n data create configmap db --from-literal buffers=64
  ci -n data patch statefulset db -p '{"spec":{"template":{"spec":{"volumes":[{"name":"c","configMap":{"name":"db"}}],
    "containers":[{"name":"main","volumeMounts":[{"name":"c","mountPath":"/c"}]}]}}}}'
  for ns in place hog disk ports scale; do settle $ns deployment/$ns-api; done
  settle data statefulset/db
  settle agents daemonset/agent
}

blames() { # what fails, the actor, the objects of which one is to blame, further fields
  expect "{symptom: \"$1\", cause: [$3], actor: \"$2\", confidence: \"linked\", innocent: [\"Deployment scale/scale-api\"], mentions: [\"$1\"], ${4:-}}"
}

act() {
  local deployer=system:serviceaccount:ci:deployer
  sleep 20
  oncall taint node node-2 dedicated=ml:NoSchedule
  oncall -n data delete configmap db
  sleep 10
  blames place-api ops-oncall '"Node node-2"'
  oncall -n place delete pod --all --wait=false
  blames data/db ops-oncall '"ConfigMap data/db"'
  oncall -n data delete pod db-1 --wait=false
  sleep 10
  blames hog-api $deployer '"Deployment hog/hog-api"'
  ci -n hog set resources deployment/hog-api --requests cpu=500
  sleep 10
  blames disk-api $deployer '"Deployment disk/disk-api"'
  oncall -n disk apply -f - <<<'{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"data"},
    "spec":{"storageClassName":"missing","accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}'
  ci -n disk patch deployment disk-api -p '{"spec":{"template":{"spec":{"volumes":[{"name":"d","persistentVolumeClaim":{"claimName":"data"}}]}}}}'
  sleep 10
  blames agents/agent $deployer '"DaemonSet agents/agent"'
  ci -n agents patch daemonset agent --type json -p '[{"op":"replace","path":"/spec/template/spec/containers/0/command","value":["/bin/agentd"]}]'
  sleep 10
  blames ports-api ops-oncall '"Deployment ports/ports-api"' 'needs: "objects"'
  oncall -n ports delete deployment ports-api
  oncall -n scale scale deployment scale-api --replicas 0
  sleep 100
}
