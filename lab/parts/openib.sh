# Debian's own build has the openib component, but not the rdmacm that RoCE needs.
# So that one component is built again, beside links to Debian's others.
openib_component() {
  mkdir sources
  cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
    sed -n 's/^deb /deb-src /p' >sources.list || true
  find /etc/apt/sources.list.d -name '*.sources' -exec sed -s 's/^Types:.*/Types: deb-src/; $G' {} + \
    >sources/all.sources
  local sources=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/sources")
  private_apt apt-get "${sources[@]}" update
  private_apt apt-get "${sources[@]}" source --download-only openmpi
  tar xf openmpi_*.orig.tar.* --strip-components=1 --wildcards '*/opal/include' \
    '*/opal/mca/'{btl/openib,common/verbs,common/cuda,timer}
  local debian=/usr/lib/x86_64-linux-gnu/openmpi folder=opal/mca/btl/openib
  sed '/define OPAL_HAVE_RDMACM /s/0$/1/' $debian/include/openmpi/opal_config.h >opal_config.h
  mkdir "$target"
  ln -s $debian/lib/openmpi3/*.so "$target"
  rm "$target/mca_btl_openib.so"
  gcc -w -shared -fPIC -DBTL_OPENIB_RDMACM_IB_ADDR=0 -I. -I$folder -I$debian/include{,/openmpi} \
    $folder/btl_openib*.c $folder/connect/btl_openib_connect_{base,empty,rdmacm,udcm}.c \
    -o "$target/mca_btl_openib.so" -lopen-pal -lmca_common_verbs -libverbs -lrdmacm -lhwloc
}

"$checkout/scripts/install-packages" librdmacm-dev libhwloc-dev libevent-dev
# The version is there for the stamp.
ensure stacks/openib openib_component "$(dpkg-query -Wf '${Version}' libopenmpi-dev)"
