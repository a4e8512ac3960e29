story="Nothing breaks. A Service switches from blue to green and back, a Secret is rotated, a workload is scaled to zero, a release crashes once and recovers, a Job fails, a quota is met for a moment, and a preview namespace is deleted."

stage() {
  admin create namespace store
  admin create namespace preview
  admin -n store create quota team --hard pods=9
  ci -n store create secret generic key --from-literal value=one
  local name
  for name in blue green nightly; do workload Deployment store "$name" 2 lab.test/busybox:1 default 'httpd -f -p 80'; done
  for name in api ui; do workload Deployment preview "$name" 1 lab.test/busybox:1 default 'sleep 9999'; done
  ci -n store expose deployment blue --name front --port 80
  ci -n store expose deployment nightly --port 80
  ci -n preview expose deployment api --port 80
  for name in blue green nightly; do settle store "deployment/$name"; done
}

act() {
  sleep 10
  ci -n store patch service front -p '{"spec":{"selector":{"app":"green"}}}'
  ci -n store set env deployment/blue --from secret/key
  ci -n store set image deployment/green main=lab.test/busybox:2
  ci -n store set image deployment/nightly main=lab.test/busybox:2
  sleep 20
  ci -n store patch secret key -p '{"stringData":{"value":"two"}}'
  ci -n store rollout restart deployment/blue
  oncall -n store patch service front -p '{"spec":{"selector":{"app":"blue"}}}'
  oncall -n store scale deployment/nightly --replicas 0
  ci delete namespace preview --wait=false
  sleep 15
  workload Deployment store warmup 2 lab.test/busybox:1 default '[ -e /dev/shm/warm ] || { touch /dev/shm/warm; exit 1; }; sleep 9999'
  ci -n store create job migrate --image lab.test/busybox:1 --dry-run=client -o json -- false | jq '.spec.backoffLimit = 1' | ci create -f -
  sleep 120
}
