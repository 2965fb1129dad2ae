//! Our programs under Slurm, Hydra and Open MPI's launcher.

use lockstep_tests::{Arch, Host, PREFIX, Run, Running, Test, eventually};

use super::{FATE, HELLO, age, greeted_from, named};

pub fn tests() -> Vec<Test> {
    named![
        srun_starts_a_job_by_pmi2_or_pmix,
        srun_ranks_check_each_other,
        a_failing_rank_ends_a_slurm_step,
        mpiexec_takes_an_allocations_hosts,
        mpiexec_in_an_allocation_refuses_unfit_nodes,
        hydra_starts_our_programs,
        open_mpis_launcher_is_refused,
    ]
}

const SLURM_CONF: &str = "\
ClusterName=test
SlurmctldHost=a
SlurmUser=tester
SlurmdUser=tester
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
TmpFS=/run/slurm
NodeName=a,b,c CPUs=2
PartitionName=all Nodes=ALL Default=YES
";

/// Three nodes of two CPUs. No host can log in to another.
struct Slurm {
    hosts: [Host; 3],
    _daemons: Vec<Running>,
}

impl Slurm {
    fn start() -> Slurm {
        let hosts = Host::several(["a", "b", "c"]);
        for host in &hosts {
            host.write("/etc/slurm/slurm.conf", SLURM_CONF);
            host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n");
            host.sh("mkdir /run/slurm; rm .ssh/id_ed25519").succeeds();
        }
        let mut daemons = vec![hosts[0].command("/usr/sbin/slurmctld").arg("-D").start()];
        daemons.extend(hosts.iter().map(|host| host.command("/usr/sbin/slurmd").arg("-D").start()));
        eventually("Slurm's nodes to register", || hosts[0].sh("sinfo -h -o '%D %t'").stdout == "3 idle\n");
        Slurm { hosts, _daemons: daemons }
    }

    fn assert_gone(&self, program: &str) {
        let gone = |host: &Host| host.processes().iter().all(|(_, line)| !line.contains(program));
        eventually(&format!("{program} to end"), || self.hosts.iter().all(gone));
    }
}

fn srun_starts_a_job_by_pmi2_or_pmix() {
    let slurm = Slurm::start();
    let a = &slurm.hosts[0];
    let hello = a.compile(HELLO);
    for pmi in ["pmi2", "pmix"] {
        greeted_from(a.sh(&format!("srun --mpi={pmi} -w a,b -N2 -n4 {hello}")), &["a", "a", "b", "b"]);
        greeted_from(
            a.sh(&format!("srun --mpi={pmi} -N3 -n6 -m cyclic {hello}")),
            &["a", "b", "c", "a", "b", "c"],
        );
    }
    let outcome = a.sh(&format!("srun -n2 {hello}")).fails().says(&["srun --mpi=pmi2"]);
    assert_eq!(outcome.stdout, "");
    greeted_from(a.sh(&format!("srun -w a -n1 {hello}")), &["a"]);
    greeted_from(a.sh(&format!("sbatch -Q -W -w a,b -n4 -o out --wrap {hello}; cat out")), &["a"]);
}

fn srun_ranks_check_each_other() {
    let slurm = Slurm::start();
    let [a, b, _] = &slurm.hosts;
    let (hello, old_release) = (a.compile(HELLO), age(b, PREFIX));
    for pmi in ["pmi2", "pmix"] {
        let words = ["2 of 6 ranks have a different Lockstep build\n  b ", old_release, "rank 0 on a"];
        let outcome = a.sh(&format!("srun --mpi={pmi} -N3 -n6 {hello}")).fails().says(&words);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.matches("Lockstep build").count()), ("", 1));
    }
}

fn a_failing_rank_ends_a_slurm_step() {
    let slurm = Slurm::start();
    let program = slurm.hosts[0].compile(FATE);
    for pmi in ["pmi2", "pmix"] {
        for (shape, fate) in
            [("-N2 -n4", "abort"), ("-N2 -n4", "crash"), ("-N1 -n2", "exit"), ("-N3 -n3", "crash")]
        {
            slurm.hosts[0].sh(&format!("srun --mpi={pmi} {shape} {program} {fate}")).fails();
            slurm.assert_gone(&program);
        }
    }
}

fn mpiexec_takes_an_allocations_hosts() {
    let slurm = Slurm::start();
    let a = &slurm.hosts[0];
    let (hello, fate) = (a.compile(HELLO), a.compile(FATE));
    let batch = format!("sbatch -Q -W -N3 --ntasks-per-node=2 -o out --wrap 'mpiexec {hello}'; cat out");
    greeted_from(a.sh(&batch), &["a", "a", "b", "b", "c", "c"]);
    greeted_from(a.sh(&format!("salloc -Q -w b,c -n2 mpiexec {hello}")), &["b", "c"]);
    greeted_from(a.sh(&format!("salloc -Q -N3 -c2 mpirun -np 3 -H c {hello}")), &["c"; 3]);
    a.sh("echo input | salloc -Q -w c mpiexec cat").succeeds().prints(&["input\n"]);
    a.sh(&format!("salloc -Q -N3 mpiexec {fate} crash"))
        .fails()
        .says(&["rank 2 on c was killed by signal 11"]);
    slurm.assert_gone(&fate);
    slurm.assert_gone("lockstep daemon");
}

fn mpiexec_in_an_allocation_refuses_unfit_nodes() {
    let slurm = Slurm::start();
    let [a, b, c] = &slurm.hosts;
    let old_release = age(b, PREFIX);
    c.sh("rm -r /opt/lockstep").succeeds();
    let words = ["different Lockstep build\n  b ", old_release, "no usable Lockstep install\n  c "];
    assert_eq!(a.sh("salloc -Q -N3 mpiexec echo started").fails().says(&words).stdout, "");
    slurm.assert_gone("lockstep daemon");
}

fn hydra_starts_our_programs() {
    let [a, b] = Host::several(["a", "b"]);
    let (hello, fate) = (a.compile(HELLO), a.compile(FATE));
    let hydra = |program: &str| a.sh(&format!("mpiexec.hydra -hosts a,b -ppn 2 -n 5 {program}"));
    greeted_from(hydra(&hello), &["a", "a", "b", "b", "a"]);
    assert_eq!(hydra(&format!("{fate} abort")).says(&["MPI_Abort"]).status.code(), Some(7));
    let old_release = age(&b, PREFIX);
    hydra(&hello).fails().says(&["2 of 5 ranks have a different Lockstep build", old_release]);
}

fn open_mpis_launcher_is_refused() {
    let a = Host::new("a", Arch::X86_64);
    let hello = a.compile(HELLO);
    let outcome = a.sh(&format!("mpirun.openmpi --oversubscribe -n 2 {hello}")).fails();
    assert_eq!(outcome.says(&["/opt/lockstep/bin/mpiexec -n 2"]).stdout, "");
}
