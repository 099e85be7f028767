#!/bin/bash
# Boot a blank system under real systemd. machine.py runs this as process 1 of new namespaces.
#
#     boot.sh FOLDER [SYSROOT]
#
# It borrows the host's programs through an overlay, less pip, venv and the compiler. With a SYSROOT, its Python is
# that ARM one. Whatever it writes stays in memory, but for FOLDER/stick, which is its /media/stick.
set -euo pipefail
cd "$1"
sysroot=${2:-}
mkdir memory
mount -t tmpfs none memory
mkdir -p memory/{root,upper,work}
cd memory
mount -t tmpfs -o mode=755 none root
mkdir -p root/{dev,etc/systemd/system,media/stick,opt,proc,root,run,sys,tmp,usr,var/{cache,lib,log,tmp}}
chmod 1777 root/tmp root/var/tmp
ln -s usr/{bin,sbin,lib,lib64} root/
mount -t overlay -o "userxattr,lowerdir=/usr,upperdir=$PWD/upper,workdir=$PWD/work" none root/usr
mount --bind -o ro,noexec ../stick root/media/stick
cd root

rm -rf usr/bin/{cc,gcc,pip,pip3} usr/lib/python3*/{ensurepip,venv}
mount -t tmpfs -o mode=755 none usr/local
mount -t proc none proc
mount -t sysfs -o ro none sys
mount -t cgroup2 none sys/fs/cgroup
mount -t tmpfs -o mode=755 none dev
for device in null zero full random urandom tty; do
  touch dev/$device
  mount --bind /dev/$device dev/$device
done

if [ -n "$sysroot" ]; then
  python=$(basename "$sysroot"/usr/bin/python3.??)
  mkdir -p "usr/lib/$python"
  mount --bind -o ro "$sysroot/usr/lib/$python" "usr/lib/$python"
  cp "$sysroot/usr/bin/$python" usr/bin/
  ln -sf "$python" usr/bin/python3
  for library in "$sysroot"/{,usr/}lib/{*-linux-gnu*,ld-linux*}; do
    [ ! -e "$library" ] || cp -a --remove-destination "$library" usr/lib/
  done
  # The namespace's own table of foreign programs, which takes Linux 6.7.
  mount -t binfmt_misc none proc/sys/fs/binfmt_misc
  for kind in aarch64 arm; do
    cat /usr/lib/binfmt.d/qemu-$kind.conf >proc/sys/fs/binfmt_misc/register
  done
fi

printf '%s\n' root:x:0:0::/root:/bin/sh pi:x:1000:1000::/:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
printf '%s\n' root:x:0: dialout:x:20: pi:x:1000: nogroup:x:65534: >etc/group
echo '127.0.0.1 localhost' >etc/hosts
cp -L /etc/{os-release,login.defs} etc/

# Of the host's units, only the journal.
mkdir etc/units
cp /usr/lib/systemd/system/systemd-journald.{service,socket} etc/units/
for target in sysinit basic multi-user; do
  printf '[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\n' >etc/units/$target.target
done

ip link set lo up
pivot_root . root
umount --lazy /root
exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system:/etc/units SYSTEMD_GENERATOR_PATH=/nowhere \
  /usr/lib/systemd/systemd --unit=multi-user.target
