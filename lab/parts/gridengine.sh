# Unpacked and not installed, so that no service starts on this machine. lab/gridengine runs it.
grid_engine() {
  private_apt apt-get update -qq
  private_apt apt-get download -qq "$@"
  for package in *.deb; do dpkg -x "$package" "$target"; done
}

ensure gridengine grid_engine gridengine-{common,master,exec,client} libmunge2 libjemalloc2 libhwloc15 libdb5.3
