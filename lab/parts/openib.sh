# Debian's own build has the openib component, but not the rdmacm that RoCE needs.
openib_stack() {
  mkdir sources
  cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
    sed -n 's/^deb /deb-src /p' >sources.list || true
  find /etc/apt/sources.list.d -name '*.sources' -exec sed -s 's/^Types:.*/Types: deb-src/; $G' {} + \
    >sources/all.sources
  local sources=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/sources")
  private_apt apt-get "${sources[@]}" update
  private_apt apt-get "${sources[@]}" source --download-only openmpi
  tar xf openmpi_*.orig.tar.*
  cd openmpi-*/
  {
    ./configure --prefix="$target" --with-verbs --enable-openib-rdmacm --disable-mpi-fortran \
      --disable-oshmem --disable-io-romio --without-{ucx,ofi,psm,psm2,cuda} \
      --with-hwloc=external --with-libevent=external CFLAGS=-O0 &&
      make -j"$(nproc)" && make install
  } >"$lab/openib.log" 2>&1 || fail "Open MPI did not build: see $lab/openib.log"
}

if [[ $* == openib ]]; then
  "$checkout/scripts/install-packages" g++ make librdmacm-dev libhwloc-dev libevent-dev zlib1g-dev
  ensure stacks/openib openib_stack
fi
