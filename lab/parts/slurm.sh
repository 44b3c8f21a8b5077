# Slurm's accounting, and a current Slurm. Both are unpacked and not installed, so no service starts.
slurm_accounting() {
  private_apt apt-get update -qq
  private_apt apt-get download -qq slurmdbd slurm-wlm-mysql-plugin libmariadb3 mariadb-server-core \
    liburing2 libaio1
  for package in *.deb; do dpkg -x "$package" "$target"; done
}

# A later Debian's programs need its C library. They are pointed at it, and jobs keep the host's.
slurm_of_release() {
  local libraries=$target/usr/lib/x86_64-linux-gnu package program
  private_apt apt-get update -qq
  private_apt apt-get download -qq patchelf
  dpkg -x patchelf_*.deb tools
  mkdir sources
  touch status
  # shellcheck disable=SC2016  # apt's own field
  private_apt apt-get indextargets --format "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \$(REPO_URI) $1 main" \
    'Label: Debian' | head -n 1 >sources/later.list
  local later=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/sources"
    -o "Dir::State::status=$PWD/status")
  private_apt apt-get "${later[@]}" update
  private_apt apt-get "${later[@]}" download slurmctld slurmd slurmdbd slurm-client libc6 \
    slurm-wlm-basic-plugins slurm-wlm-mysql-plugin libmariadb3 libssl3t64 libreadline8t64
  for package in *.deb; do dpkg -x "$package" "$target"; done
  for program in slurmctld slurmd slurmstepd; do mv "$target/usr/sbin/$program"{-wlm,}; done
  for program in "$target"/usr/sbin/slurm{ctld,d,stepd,dbd} \
    "$target"/usr/bin/s{acct,acctmgr,alloc,batch,cancel,control,info,queue,run,stat}; do
    tools/usr/bin/patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" \
      --force-rpath --set-rpath "$libraries:$libraries/slurm-wlm" "$program"
  done
}

"$checkout/scripts/install-packages" munge slurmctld slurmd slurm-client
ensure slurm/accounting slurm_accounting
ensure slurm/24.11 slurm_of_release trixie
