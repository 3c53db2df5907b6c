// Holds the state, and tells its followers of each change.

import { INITIAL, next } from "./model/state.js";

export class Store {
  state = INITIAL;
  #followers = new Set();
  #waiting = [];

  /** An event that a follower causes waits until every follower has seen the one before it. */
  dispatch = (event) => {
    if (this.#waiting.push(event) > 1) return;
    try {
      for (const each of this.#waiting) {
        const before = this.state;
        this.state = next(before, { ...each, at: Date.now() });
        if (this.state !== before) for (const follower of this.#followers) follower(this.state);
      }
    } finally {
      this.#waiting.length = 0;
    }
  };

  follow(follower) {
    this.#followers.add(follower);
    follower(this.state);
  }

  until(test) {
    return new Promise((resolve) => {
      const check = (state) => test(state) && this.#followers.delete(check) && resolve();
      this.follow(check);
    });
  }
}
