import { Watched } from './watched.js';

/** `#/jobs?state=dead` is the view `jobs` with one parameter. The server never sees it, so any mount path works. */
export interface Route {
  view: string;
  query: Query;
}

export type Query = Record<string, string | undefined>;

function current(): Route {
  const [, view = '', search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view, query: Object.fromEntries([...new URLSearchParams(search)].filter(([, value]) => value)) };
}

export const route = new Watched(current());

addEventListener('hashchange', () => {
  route.value = current();
});

/** Leaves out what is empty. */
export function searchOf(query: object): string {
  const search = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value || value === 0),
  ).toString();
  return search && `?${search}`;
}

export const linkTo = (view: string, query: Query = {}): string => `#/${view}${searchOf(query)}`;

export const linkToJob = (id: string): string => linkTo('job', { id });

export const go = (link: string): void => location.assign(link);
