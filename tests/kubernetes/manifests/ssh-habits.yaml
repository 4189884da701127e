# What manifests do around ssh: they mount the operator's volumes by name, copy its keys, and wait
# for the workers with ssh or by trying its port.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: habits
spec:
  slotsPerWorker: 2
  sshAuthMountPath: /mnt/keys
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          initContainers:
            - name: ask-workers
              image: app:test
              command:
                - sh
                - -ec
                - for host in $(cut -d' ' -f1 /etc/mpi/hostfile); do ssh $host hostname -i; done >/found/addresses
              volumeMounts:
                - {name: mpi-job-config, mountPath: /etc/mpi}
                - {name: ssh-auth, mountPath: /root/.ssh}
                - {name: found, mountPath: /found}
          containers:
            - name: launcher
              image: app:test
              command:
                - sh
                - -ec
                - |
                  cat /secret/ssh-publickey >/dev/null
                  [ $(wc -l </found/addresses) = 2 ]
                  for address in $(cat /found/addresses); do busybox nc $address 22 </dev/null; done
                  mpirun ./allreduce-openmpi5
              volumeMounts:
                - {name: found, mountPath: /found}
                - {name: secret, mountPath: /secret}
          volumes:
            - {name: found, emptyDir: {}}
            - {name: secret, secret: {secretName: habits-ssh}}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: app:test
              command:
                - sh
                - -ec
                - cat /mnt/keys/id_rsa /mnt/keys/id_rsa.pub /mnt/keys/authorized_keys >/tmp/keys; exec /usr/sbin/sshd -D
