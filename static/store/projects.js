// The projects that this visitor may see, and whether this page's is still one of them.

import { ApiError, api } from "../lib/api.js";
import { hubRoot, project, role } from "../lib/page.js";
import { leaveForSignIn } from "../lib/session.js";
import { Remote } from "./remote.js";

const ROUTE = new URL("api/projects", hubRoot).href;

/** @type {Remote<ProjectList>} */
export const projectList = new Remote(3000, { pauses: false });
// This project's socket may be down while the others are well.
projectList.needsLink = false;

export const readProjects = () => projectList.read(ROUTE)?.projects;

/** @param {ProjectStatus} one */
export const isTroubled = (one) => one.needsAttention || one.error !== null;

/** Why this page's project is down while the hub is up, if it is. */
export const projectError = () =>
  projectList.error ? null : projectList.data?.projects.find(isThisOne)?.error;

/** @param {ProjectStatus} one */
export const isThisOne = (one) => one.name === project;

/** A refused handshake tells a page nothing. A request shows whether access has changed. */
export async function checkAccess() {
  try {
    /** @type {ProjectList} */
    const { projects } = await api(ROUTE);
    const own = projects.find(isThisOne);
    if (!own) location.assign(hubRoot);
    else if (own.role !== role) location.reload();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 403) leaveForSignIn();
  }
}
