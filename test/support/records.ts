import { FLEET_ROLLOUT, recordName } from "../../functions/lib/record/fleet-rollout.ts";
import { liveRelease } from "../../infra/sandbox/rollouts.ts";

export const RECORD_TYPE = { apiVersion: `${FLEET_ROLLOUT.group}/${FLEET_ROLLOUT.version}`, kind: FLEET_ROLLOUT.kind };

export const commit = (digit) => String(digit).repeat(40);

export const recordOf = ({ kind, metadata: { namespace, name } }) => ({
  ...RECORD_TYPE,
  metadata: { namespace, name: recordName({ kind, name }) },
});

/** Undefined while there is none. */
export const statusOf = (admin, source) =>
  admin.get(recordOf(source)).then(
    ({ status }) => status,
    (error) => {
      if (!/: 404 /.test(error.message)) throw error;
    },
  );

/** Plays Fleet for one GitRepo, step by step, in the order in which Fleet writes. */
export function playRepo(admin, release) {
  const at = (revision) => liveRelease({ ...release, commit: revision });
  const [repo, bundle, ...deployments] = at(release.commit);
  const player = {
    repo,
    bundle,
    deployments,
    create: () => admin.create(repo, bundle, ...deployments),
    /** Fleet has learnt of the commit. */
    want: (revision) => admin.patchStatus(repo, { commit: revision }),
    /** The Bundle and the deployments have it, and no agent has applied it. */
    async stage(revision) {
      const [, next, ...staged] = at(revision);
      await admin.patchStatus(bundle, { observedGeneration: 0 });
      await admin.label(bundle, next.metadata.labels);
      for (const { status: _, ...deployment } of staged) await admin.patch(deployment, deployment);
      await admin.patchStatus(bundle, next.status);
    },
    async apply(revision, status = {}, count = deployments.length) {
      for (const one of at(revision).slice(2, 2 + count)) await admin.patchStatus(one, { ...one.status, ...status });
    },
    async rollOut(revision) {
      await player.want(revision);
      await player.stage(revision);
      await player.apply(revision);
    },
  };
  return player;
}
