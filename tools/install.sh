# shellcheck shell=bash
# Installs what ./dev needs and this machine lacks. Sourced by ./dev, in the top folder.

# PACKAGE[|FALLBACK...][=COMMAND]. The first package that apt has is taken, and none if COMMAND is
# already on PATH: Node.js and Rust are often installed by other means.
build_packages=(
    gcc libc6-dev clang meson=meson ninja-build=ninja pkgconf=pkg-config python3 nodejs=node npm=npm
    libbpf-dev libcjson-dev libdw-dev libelf-dev libglib2.0-dev libiberty-dev libmicrohttpd-dev
    libsqlite3-dev libzydis-dev zlib1g-dev ca-certificates
)
perf_package='linux-perf|linux-tools-generic'
# gcc brings the ASan and UBSan runtimes. Formatting and findings change between LLVM versions, so
# one version is preferred.
test_packages=(
    'clang-format-14|clang-format' 'clang-tidy-14|clang-tidy' shellcheck=shellcheck python3-venv
    libcmocka-dev g++ make binutils 'rustc-web|rustc=rustc' 'cargo-web|cargo=cargo' 'rustfmt-web|rustfmt=rustfmt'
    'rust-web-clippy|rust-clippy=clippy-driver' libc6-dbg
    sudo util-linux sqlite3 graphviz "$perf_package" 'chromium|chromium-browser=chromium'
    libuv1-dev strace dwz qemu-system-x86 busybox-static e2fsprogs zstd
    nginx postgresql redis-server=redis-server wrk=wrk golang-go erlang-base elixir dpkg-dev man-db zsh
)

say() {
    echo "dev: $*" >&2
}

die() {
    say "$@"
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_present() {
    local names=${1%=*} name
    if [[ $1 == *=* ]] && command -v "${1#*=}" >/dev/null; then return; fi
    for name in ${names//|/ }; do
        if grep -qxF "installed $name" <<<"$package_states"; then return; fi
    done
    return 1
}

first_available() {
    local names=${1%=*} name
    for name in ${names//|/ }; do
        if [[ $(LC_ALL=C apt-cache policy "$name") == *Candidate:\ [0-9]* ]]; then
            echo "$name"
            return
        fi
    done
    die "apt has no package ${names//|/ or }; ./dev needs Debian 12 or Ubuntu 24.04, or later"
}

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "without apt, install the equivalents of these yourself: ${*%=*}"
        return
    fi
    local package_states wanted missing=() names=()
    package_states=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
    for wanted; do
        is_present "$wanted" || missing+=("$wanted")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]%=*}"
    ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo; install them as root"
    as_root apt-get -qq update || say "apt-get update failed; trying the lists that apt has"
    for wanted in "${missing[@]}"; do
        names+=("$(first_available "$wanted")") || exit
    done
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${names[@]}" >&2
}

install_build_packages() {
    install_packages "${build_packages[@]}" "$@"
}

# Ubuntu's /usr/bin/perf is a wrapper that refuses every kernel but the one it was packaged for.
prefer_real_perf() {
    local real=(/usr/lib/linux-tools/*/perf)
    if [[ -x ${real[-1]} ]]; then PATH=$(dirname "${real[-1]}"):$PATH; fi
}

install_bench_tools() {
    install_build_packages "$perf_package" util-linux coz-profiler bpftrace
    prefer_real_perf
}

install_arm64_tools() {
    install_packages g++-aarch64-linux-gnu qemu-user qemu-system-arm
}

install_python_tools() {
    local venv=.cache/venv
    if ! cmp -s tools/requirements.txt $venv/requirements.txt || ! $venv/bin/pip -V &>/dev/null; then
        say "installing the Python tools into $venv"
        PATH=/usr/bin:$PATH python3 -m venv --clear $venv
        $venv/bin/pip install -q --disable-pip-version-check -r tools/requirements.txt >&2
        cp tools/requirements.txt $venv
    fi
    PATH=$PWD/$venv/bin:$PATH
}

install_web_packages() {
    local stamp=web/node_modules/.installed-lock.json
    if ! cmp -s web/package-lock.json $stamp; then
        say "installing the viewer's test tools into web/node_modules"
        npm --prefix web ci --include=dev --loglevel=error >&2
        cp web/package-lock.json $stamp
    fi
}

# The tests need a current Go beside the distribution's, which can fetch one as a module.
install_current_go() {
    local version=1.26.8 folder=$PWD/.cache/go-toolchain packaged=(/usr/lib/go-1.*/bin/go) found
    found=$(go version 2>/dev/null | sed -n 's/^go version go1\.\([0-9]*\).*/\1/p') || true
    if ((${found:-0} >= 26)) || [[ -x $folder/current/bin/go || $(uname -m) != x86_64 ]]; then return; fi
    say "installing Go $version into .cache/go-toolchain"
    local module=golang.org/toolchain@v0.0.1-go$version.linux-amd64
    GOPATH=$folder GOMODCACHE=$folder GOFLAGS=-modcacherw "${packaged[0]}" mod download "$module" >&2
    chmod -R +x "$folder/$module/bin" "$folder/$module/pkg/tool"
    ln -sfn "$module" "$folder/current"
}

# The tests need the newest long-term Node.js beside the one on PATH.
install_newest_node() {
    local major=26
    local folder=$PWD/.cache/node-$major
    if [[ -x $folder/bin/node ]]; then return; fi
    if ! command -v micromamba >/dev/null; then
        say "some of tests/live/test_node.py will be skipped: install micromamba, or unpack Node.js $major" \
            "so that $folder/bin/node exists"
        return
    fi
    say "installing Node.js $major into .cache/node-$major"
    micromamba create -qy -p "$folder" --override-channels -c conda-forge "nodejs=$major" >&2
}

install_test_tools() {
    install_build_packages "${test_packages[@]}"
    prefer_real_perf
    install_current_go
    install_newest_node
    install_python_tools
    install_web_packages
}
