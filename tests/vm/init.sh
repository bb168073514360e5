#!/bin/busybox sh
# The guest's first process: makes a root in memory around the host's folders, and starts systemd.
set -e
/bin/busybox --install -s /bin
. /paths
# The order in which they need each other differs between kernels.
for _ in 1 2 3; do for module in /modules/*; do insmod "$module" 2>/dev/null || true; done; done
mkdir /new
mount -t tmpfs -o mode=755 root /new
cd /new
mkdir -p dev proc sys run root home var/lib opt/rota/bin etc/systemd/system etc/profile.d
mkdir -m 1777 tmp var/tmp
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
number=0
while read -r folder; do
    mkdir -p ".$folder"
    mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 share$number ".$folder"
    number=$((number + 1))
done </shares

ln -s "$rota" opt/rota/bin/rota
cp ".$checkout"/examples/*.service etc/systemd/system/
for user in root:0 ann:1001 bob:1002; do
    echo "${user%:*}:x:${user#*:}:${user#*:}::/tmp:/bin/bash" >>etc/passwd
    echo "${user%:*}:x:${user#*:}:" >>etc/group
done
echo 127.0.0.1 localhost >etc/hosts
echo guest >etc/hostname
echo 0123456789abcdef0123456789abcdef >etc/machine-id
# Emulation is slow.
printf '[Manager]\nDefaultTimeoutStartSec=900\nShowStatus=no\n' >etc/systemd/system.conf
for unit in systemd-udevd systemd-udev-trigger systemd-hwdb-update ldconfig systemd-sysusers \
    systemd-firstboot systemd-tmpfiles-setup systemd-journal-catalog-update; do
    ln -s /dev/null etc/systemd/system/$unit.service
done
cat >etc/systemd/system/checks.service <<END
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
ExecStart=/bin/bash $checkout/tests/vm/guest.sh
StandardOutput=tty
StandardError=tty
END
exec switch_root /new /lib/systemd/systemd
