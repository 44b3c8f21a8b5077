# Process 1 of a job's namespaces: makes a node of them, then runs the job as an ordinary user.
# usage: sh -c "$(cat enter.sh)" sh UID FILES BEFORE COMMAND
set -e
hostname node01
# A cable with both ends in here gives the stacks an address that leads nowhere.
ip -batch - <<END
link set lo up
link add eth0 type veth peer name eth1
address add 10.1.0.1/24 dev eth0
link set eth0 addrgenmode none up
link set eth1 addrgenmode none up
END
mount -t sysfs sysfs /sys
for folder in /tmp /dev/shm /run /home; do mount -t tmpfs -o size=2g tmpfs $folder; done
printf '127.0.0.1 localhost\n10.1.0.1 node01\n127.0.0.2 node02\n' >/run/hosts
printf 'root:x:0:0::/root:/bin/sh\nuser:x:%s:%s::/home/user:/bin/sh\n' "$1" "$1" >/run/passwd
printf 'passwd: files\ngroup: files\nhosts: files\n' >/run/nsswitch.conf
for file in hosts passwd nsswitch.conf; do mount --bind /run/$file /etc/$file; done
cp -r "$2" /home/user
chown -R "$1:$1" /home/user
cd /home/user
ulimit -c 0
ulimit -s 8192
become="setpriv --reuid $1 --regid $1 --clear-groups"
eval "$3"
set +e
$become sh -c "$4"
exit $?
