#!/usr/bin/env bash
# QEMU and a kernel for the microVM. Bubblewrap comes from sandbox.sh.
set -euo pipefail
[[ $(uname -m) == x86_64 ]] || exit 0

has_kernel() { compgen -G '/lib/modules/*/kernel/fs/9p/9p.ko*' >/dev/null; }
packages=()
command -v qemu-system-x86_64 >/dev/null || packages+=(qemu-system-x86)
command -v zstd >/dev/null || packages+=(zstd)
if ((${#packages[@]})) || ! has_kernel; then
    apt-get update -qq
fi
if ((${#packages[@]})); then
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
if ! has_kernel; then
    # Unpacked and not installed, which would build an initramfs and change how this machine boots.
    package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" && !seen++ { print $2 }')
    folder=$(mktemp -d)
    chmod 777 "$folder" # apt downloads as a user of its own
    (cd "$folder" && apt-get download -qq "$package" && dpkg -x ./*.deb .)
    mkdir -p /boot /lib/modules
    mv "$folder"/boot/vmlinuz-* /boot
    mv "$folder"/lib/modules/* /lib/modules
    rm -r "$folder"
fi
