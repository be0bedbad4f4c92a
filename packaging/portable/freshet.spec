# Packs the tree that build.py has laid out. The scripts use no distribution's macros, so that one
# RPM serves them all.

# The same bytes from every build, in a form that Enterprise Linux 8's rpm reads.
%global _buildhost freshet.invalid
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global source_date_epoch_from_changelog 0
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
%global _build_id_links none
%global debug_package %{nil}
%global __os_install_post %{nil}

%global units freshetd.service freshet-queue.service

Name: freshet
Version: %{freshet_version}
Release: 1
Summary: Cloud nodes for Slurm, and a GPU-aware job queue
License: Copyright the Freshet maintainers; for the libraries, see /usr/share/licenses/freshet
# Or the package would offer its private libraries to other packages.
AutoReqProv: no
Provides: %{bundled}
Requires: libc.so.6(GLIBC_%{glibc})(64bit)
# For env, sleep and kill.
Requires: coreutils, util-linux
Requires(pre): /usr/sbin/useradd
Recommends: ca-certificates, tzdata

%description
Freshet launches cloud instances for the Slurm jobs that need them, moves on
to other capacity when a cloud runs out, and says why a job waits.

Without Slurm it is a job queue for one machine and its GPUs. It can also
replay a log of jobs under several scheduling policies.

%install
mkdir -p %{buildroot}/etc/freshet
cp -a %{staged}/usr %{buildroot}

%pre
# The account that freshetd drops to on a shared server.
if ! getent passwd freshet >/dev/null; then
    group=--user-group
    if getent group freshet >/dev/null; then group=--gid=freshet; fi
    /usr/sbin/useradd --system $group --no-create-home --home-dir /nonexistent \
        --shell /sbin/nologin freshet
fi

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable %{units} >/dev/null 2>&1 || :
    if [ -d /run/systemd/system ]; then
        systemctl stop %{units} || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" != 0 ]; then
        systemctl try-restart %{units} || :
    fi
fi

%files
%defattr(-,root,root,-)
%dir /etc/freshet
/usr/bin/freshet*
/usr/lib/freshet
/usr/lib/systemd/system/freshet*
/usr/share/bash-completion/completions/freshet*
%doc /usr/share/doc/freshet
%doc /usr/share/man/man1/freshet*
%license /usr/share/licenses/freshet
