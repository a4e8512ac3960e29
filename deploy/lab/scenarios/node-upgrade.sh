story="Nothing breaks. Every node is drained in turn under a fail-closed webhook with two replicas and an exempt namespace, a load balancer with a budget, and a Service with one pod. Cluster DNS is restarted too."

stage() {
  webhook Validating policy gate Fail
  admin label namespace policy admission.example.test/exempt=true
  ci -n policy scale deployment/gate --replicas 2
  ci -n policy create poddisruptionbudget gate --selector app=gate --min-available 1
  admin create namespace edge
  workload Deployment edge proxy 2 lab.test/busybox:1 default 'httpd -f -p 80'
  ci -n edge expose deployment proxy --port 80 --type LoadBalancer --overrides '{"spec":{"externalTrafficPolicy":"Local"}}'
  ci -n edge create poddisruptionbudget proxy --selector app=proxy --min-available 1
  ci -n search expose deployment indexer --port 80
  account kube-system node-upgrader
  settle policy deployment/gate
  settle edge deployment/proxy
}

act() {
  sleep 10
  local node
  for node in node-1 node-2 node-3; do
    as kube-system/node-upgrader drain "$node" --ignore-daemonsets --force --timeout 90s
    sleep 10
    as kube-system/node-upgrader label node "$node" --overwrite example.test/image=2
    as kube-system/node-upgrader uncordon "$node"
    sleep 10
  done
  ci -n kube-system rollout restart deployment/kube-dns
  sleep 80
}
