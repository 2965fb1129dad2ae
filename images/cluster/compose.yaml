# Three nodes with one home folder, on a network with no way in or out. `./up` starts them.
x-node: &node
  image: lockstep-cluster
  command: dropbear -F -E -r /root/.ssh/host_key
  init: true
  working_dir: /root
  environment:
    LOCKSTEP_SSH: dbclient
  volumes: ["home:/root"]

services:
  node1: { <<: *node, hostname: node1 }
  node2: { <<: *node, hostname: node2 }
  node3: { <<: *node, hostname: node3 }

networks:
  default: { internal: true }

volumes:
  home:
