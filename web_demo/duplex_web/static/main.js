// Joins the parts. Controls, devices and the server send events to the store; the devices, the call and the page follow its state.

import { Call } from "./call/call.js";
import { INSECURE, listDevices } from "./call/devices.js";
import { Microphone } from "./call/microphone.js";
import { checkHealth } from "./call/server.js";
import { speakerFollower } from "./call/sound.js";
import { Video } from "./call/video.js";
import { wireControls } from "./controls.js";
import { startMeter } from "./meter.js";
import { Store } from "./store.js";
import { drawPage } from "./view/page.js";
import { Timeline } from "./view/timeline.js";

const store = new Store();
const { dispatch } = store;
const devices = { microphone: new Microphone(dispatch), video: new Video(dispatch) };
const timeline = new Timeline();
let call = null;
let stopMeter;

function followCall(state) {
  if (state.call && !call) {
    call = new Call(store, devices);
    stopMeter = startMeter(call.sound, timeline, dispatch);
  } else if (call && !state.call) {
    stopMeter();
    call.end();
    call = null;
  }
  call?.follow(state);
}

wireControls(store, devices.video, () => call.stopReply());
store.follow((state) => devices.microphone.follow(state));
store.follow((state) => devices.video.follow(state));
store.follow(speakerFollower(dispatch));
store.follow(followCall);
store.follow((state) => timeline.follow(state));
store.follow((state) => drawPage(state, dispatch));

navigator.mediaDevices?.addEventListener("devicechange", () => listDevices(dispatch));
listDevices(dispatch);
checkHealth(dispatch);
if (!isSecureContext) dispatch({ type: "device.insecure", text: INSECURE });
