// Opens the microphone, camera and screen. An error's message says why one will not open, in words for the user.

export const INSECURE =
  "Browsers allow the microphone and camera only over HTTPS or on localhost, and this address is plain HTTP. " +
  "Open the page at localhost, or restart the server with --tls-self-signed and use its https:// address.";

let prompt = null; // the request that is about to be made

export function openMicrophone(id) {
  return open("microphone", () => capture("audio", { ...exactly(id), echoCancellation: true, noiseSuppression: true }));
}

export function openCamera(id) {
  return open("camera", () => capture("video", { ...exactly(id), width: 640, height: 480, frameRate: 15 }));
}

export function openScreen() {
  const video = { width: { max: 1280 }, frameRate: { max: 10 } };
  return open("screen", async () => (await navigator.mediaDevices.getDisplayMedia({ video })).getTracks()[0]);
}

/** Devices have names only once the user has allowed one. */
export async function listDevices(dispatch) {
  const all = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  const named = all.filter(({ deviceId }) => deviceId && deviceId !== "default");
  dispatch({ type: "device.listed", devices: named.map(({ kind, deviceId: id, label }) => ({ kind, id, label })) });
}

/** Devices that are asked for together share one prompt. If that fails, opening each by itself finds the cause. */
async function capture(kind, settings) {
  const { wanted, stream } = (prompt ??= newPrompt());
  wanted[kind] = settings;
  const alone = (error) => (wanted.audio && wanted.video ? navigator.mediaDevices.getUserMedia({ [kind]: settings }) : Promise.reject(error));
  return (await stream.catch(alone)).getTracks().find((track) => track.kind === kind);
}

function newPrompt() {
  const wanted = {};
  const stream = Promise.resolve().then(() => {
    prompt = null;
    return navigator.mediaDevices.getUserMedia(wanted);
  });
  return { wanted, stream };
}

function exactly(id) {
  return id ? { deviceId: { exact: id } } : {};
}

async function open(name, ask) {
  if (!isSecureContext) throw new Error(INSECURE);
  try {
    return await ask();
  } catch (error) {
    throw new Error(explain(name, error), { cause: error });
  }
}

function explain(name, error) {
  switch (error.name) {
    case "NotAllowedError":
    case "SecurityError":
      return name === "screen"
        ? "The screen was not shared. To share it, choose a window or screen when the browser asks."
        : `Permission to use the ${name} was refused. Allow it in this site's settings, beside the address bar, and try again.`;
    case "NotFoundError":
    case "OverconstrainedError":
      return `No ${name} was found. Connect one, or choose another under Devices, and try again.`;
    default:
      return `The ${name} would not start. Close other apps that use it, and try again.`;
  }
}
